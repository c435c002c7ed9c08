package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/pelletier/go-toml/v2"
)

// Secrets are never flags, which every process can read. Each variable holds one,
// or several separated by commas.
const (
	inspectSecretVariable = "LAZARET_INSPECT_SECRET"
	submitTokenVariable   = "LAZARET_SUBMIT_TOKEN"
	reviewTokenVariable   = "LAZARET_REVIEW_TOKEN"

	maxAppsFileBytes = 1 << 20
	makeOne          = "make each with: openssl rand -hex 32"
)

var (
	secretSyntax  = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]{32,512}$`)
	appNameSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)
)

type credentials struct {
	inspectSecrets []string
	apps           []server.App
}

func fromEnvironment(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// loadCredentials has no defaults, and never puts a secret into an error.
func loadCredentials(appsFile string) (c credentials, err error) {
	if c.inspectSecrets = fromEnvironment(inspectSecretVariable); len(c.inspectSecrets) == 0 {
		return c, hinted{errors.New(inspectSecretVariable + " is not set, and there is no default secret"), makeOne}
	}
	if appsFile != "" {
		if c.apps, err = readApps(appsFile); err != nil {
			return c, fmt.Errorf("--apps: %w", err)
		}
	}
	only := server.App{Name: "default", SubmitTokens: fromEnvironment(submitTokenVariable), ReviewTokens: fromEnvironment(reviewTokenVariable)}
	if len(only.SubmitTokens)+len(only.ReviewTokens) > 0 {
		c.apps = append(c.apps, only)
	}
	if len(c.apps) == 0 {
		return c, hinted{errors.New("no app has a token"), "set " + submitTokenVariable + " and " + reviewTokenVariable + ", or give --apps; " + makeOne}
	}

	used := map[string]bool{}
	err = checkSecrets(inspectSecretVariable, c.inspectSecrets, used)
	for i, app := range c.apps {
		switch {
		case !appNameSyntax.MatchString(app.Name):
			return c, fmt.Errorf("the app name %q must be 1 to 63 lowercase letters, digits, dots, hyphens or underscores", app.Name)
		case slices.ContainsFunc(c.apps[:i], func(other server.App) bool { return other.Name == app.Name }):
			return c, fmt.Errorf("two apps are called %q", app.Name)
		case len(app.SubmitTokens) == 0 || len(app.ReviewTokens) == 0:
			return c, hinted{fmt.Errorf("the app %q needs both a submit token and a review token", app.Name), makeOne}
		case err == nil:
			err = checkSecrets("the app "+app.Name, slices.Concat(app.SubmitTokens, app.ReviewTokens), used)
		}
	}
	return c, err
}

func checkSecrets(owner string, secrets []string, used map[string]bool) error {
	for _, secret := range secrets {
		if !secretSyntax.MatchString(secret) {
			return hinted{fmt.Errorf("%s has a secret that is not 32 to 512 hex or base64 characters", owner), makeOne}
		}
		if used[secret] {
			return hinted{fmt.Errorf("%s has a secret that is also used for something else", owner), makeOne}
		}
		used[secret] = true
	}
	return nil
}

func readApps(path string) ([]server.App, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxAppsFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxAppsFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	var config struct {
		Apps []server.App `toml:"apps"`
	}
	err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).DisallowUnknownFields().Decode(&config)
	// Only the line is given: the decoder's own words may quote a token.
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: unknown key: [[apps]] takes name, submit_tokens and review_tokens", path, line)
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return nil, fmt.Errorf("%s:%d: this is not valid TOML, or a value has the wrong type", path, line)
	}
	return config.Apps, err
}
