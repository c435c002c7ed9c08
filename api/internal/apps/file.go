package apps

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const maxFileBytes = 1 << 20

// Read reads a TOML file of apps. No error of this package holds a secret.
func Read(path string) ([]App, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	var config struct {
		Apps []App `toml:"apps"`
	}
	err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).DisallowUnknownFields().Decode(&config)
	// The error names only the line, because the decoder's own message may quote a token.
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: unknown key: docs/operating.md lists those of [[apps]], [apps.policy] and [apps.store]", path, line)
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return nil, fmt.Errorf("%s:%d: this is not valid TOML, or a value has the wrong type", path, line)
	}
	return config.Apps, err
}

var (
	nameSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)
	keySyntax  = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

// maxCallbackKeys keeps the signature's header short.
const maxCallbackKeys = 4

// Validate checks an app's configuration, except for the strength of its tokens.
func (a App) Validate() error {
	const nameRule = "must be 1 to 63 lowercase letters, digits, dots, hyphens or underscores"
	switch s := a.Storage; {
	case !nameSyntax.MatchString(a.Name):
		return errors.New("its name " + nameRule)
	case a.Account != "" && !nameSyntax.MatchString(a.Account):
		return errors.New("its account " + nameRule)
	case slices.ContainsFunc(a.SubmitScopes, func(name ScopeName) bool { return name != sourcesName }):
		return errors.New("the only scope that its submit tokens can be given is sources")
	case a.Policy.AutoApprove && !a.Proposes():
		return errors.New("auto_approve needs a review token too, since no other token can erase a published file")
	case len(a.SubmitTokens) == 0 || (!a.Proposes() && s == nil && len(a.SubmitScopes) == 0):
		return errors.New("it needs both a submit token and a review token, or a submit token and a store or a scope")
	case a.CallbackURL != "" && !isBaseURL(a.CallbackURL):
		return errors.New("its callback URL must look like https://host, with no user, query or fragment")
	case len(a.CallbackKeys) > maxCallbackKeys || slices.ContainsFunc(a.CallbackKeys, func(key string) bool { return !keySyntax.MatchString(key) }):
		return errors.New("it can have 4 callback keys, each of 64 hex digits: make one with openssl rand -hex 32")
	case s == nil:
	case s.Directory != "" && s.Endpoint+s.Region+s.Bucket+s.AccessKey+s.SecretKey != "":
		return errors.New("its store must be a directory or a bucket, and not both")
	case s.Directory == "" && (s.Endpoint == "" || s.Bucket == "" || s.AccessKey == "" || s.SecretKey == ""):
		return errors.New("its store needs a directory, or an endpoint, a bucket, an access_key and a secret_key")
	case s.Directory == "" && (!isBaseURL(s.Endpoint) || strings.Count(strings.TrimSuffix(s.Endpoint, "/"), "/") != 2):
		return errors.New("its store's endpoint must look like https://host, with no path")
	}
	return a.Policy.Validate()
}

func isBaseURL(text string) bool {
	base, err := url.Parse(text)
	return err == nil && (base.Scheme == "http" || base.Scheme == "https") && base.Host != "" && base.User == nil && !strings.ContainsAny(text, "?# ")
}
