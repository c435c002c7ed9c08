package server

import "github.com/lazaret-sandbox/lazaret/api/internal/pipeline"

// refuseIfOff is for the calls that do not exist while checking is off.
func (c *call) refuseIfOff() error {
	if c.pipeline.Off {
		return pipeline.CheckingOff
	}
	return nil
}

// whileOn answers 404 while checking is off, whoever calls.
func whileOn(admit func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.refuseIfOff(); err != nil {
			return err
		}
		return admit(c)
	}
}

// thenWhileOn admits first, so that the answer is a page.
func thenWhileOn(admit func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := admit(c); err != nil {
			return err
		}
		return c.refuseIfOff()
	}
}

// recordIfOn clears an off mark if checking is on. Either way it holds back calls until there is a schema.
func (c *call) recordIfOn() error {
	if c.pipeline.Off {
		return c.pipeline.SchemaReady(c.r.Context())
	}
	return c.pipeline.RecordSwitch(c.r.Context())
}

// recordAndRefuseIfOff is for checkers: a refused call shows that one was kept from working.
func (c *call) recordAndRefuseIfOff() error {
	err := c.pipeline.RecordSwitch(c.r.Context())
	if off := c.refuseIfOff(); off != nil {
		return off // Upkeep writes the mark again if that failed.
	}
	return err
}
