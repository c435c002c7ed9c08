package stack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// AddApp adds an app whose policy is the given lines of TOML, and returns its tokens. Call it before [Stack.StartAPI].
func (s *Stack) AddApp(name, policy string) (Secrets, error) {
	secrets, path := NewSecrets(), filepath.Join(s.Dir, "apps.toml")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return secrets, err
	}
	s.APIEnv = append(s.APIEnv, "LAZARET_APPS="+path)
	_, err = fmt.Fprintf(file, "[[apps]]\nname = %q\nsubmit_tokens = [%q]\nreview_tokens = [%q]\n[apps.policy]\n%s\n", name, secrets.Submit, secrets.Review, policy)
	return secrets, errors.Join(err, file.Close())
}

// As gives a client for another app.
func (c Client) As(app Secrets) Client {
	c.Secrets = app
	return c
}
