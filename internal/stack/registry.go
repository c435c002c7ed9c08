package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// StartRegistry runs program, which is Distribution's registry, on a loopback address with its images in dir.
func StartRegistry(ctx context.Context, program, dir, address string) (*Process, error) {
	config := fmt.Appendf(nil, "version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir+"/registry", address)
	if err := os.WriteFile(dir+"/registry.yaml", config, 0o600); err != nil {
		return nil, err
	}
	registry, err := Start(dir+"/registry.log", false, nil, program, "serve", dir+"/registry.yaml")
	if err != nil {
		return nil, err
	}
	return registry, Await(ctx, time.Minute, func() error {
		if !Listens(ctx, address) {
			return errors.New("the registry does not listen")
		}
		return nil
	})
}
