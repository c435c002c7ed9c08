package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// Secrets are never flags, because every process can read a command line. Each variable holds one secret, or several
// separated by commas.
const (
	inspectSecretVariable = "LAZARET_INSPECT_SECRET"
	fetchSecretVariable   = "LAZARET_FETCH_SECRET"
	sourceSecretVariable  = "LAZARET_SOURCE_SECRET"
	tagSecretVariable     = "LAZARET_TAG_SECRET"
	submitTokenVariable   = "LAZARET_SUBMIT_TOKEN"
	reviewTokenVariable   = "LAZARET_REVIEW_TOKEN"
	callbackKeyVariable   = "LAZARET_CALLBACK_KEY"

	makeOne = "make each with: openssl rand -hex 32"
)

var secretSyntax = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]{32,512}$`)

// appFlags name a file of apps, and describe the app "default", whose secrets are in the environment.
type appFlags struct {
	Apps         string           `group:"Apps" placeholder:"FILE" help:"A TOML file of apps: their tokens, stores and callbacks."`
	StoreDir     string           `group:"Apps" placeholder:"DIR" help:"A directory of the default app's objects, to be scanned on request."`
	CallbackURL  string           `group:"Apps" placeholder:"URL" help:"Where the default app's callbacks go."`
	SubmitScopes []apps.ScopeName `group:"Apps" placeholder:"sources" help:"What the default app's submit token is for besides."`

	Allow       []verdict.Exception `group:"Apps" placeholder:"KIND" help:"What the default app accepts in a file: invoice-xml, content-credentials, permissions-password."`
	Disarm      bool                `group:"Apps" help:"Replace the default app's refused files by disarmed copies, where that is possible."`
	AutoApprove bool                `group:"Apps" help:"Publish the default app's checked files without a person's approval."`
}

type credentials struct {
	inspectSecrets, fetchSecrets, sourceSecrets, tagSecrets []string
	apps                                                    []apps.App
}

func fromEnvironment(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// loadCredentials reads and validates the secrets and the apps. No secret has a default, and no error holds a secret.
func (f appFlags) loadCredentials() (c credentials, err error) {
	used := map[string]bool{}
	for variable, secrets := range map[string]*[]string{
		inspectSecretVariable: &c.inspectSecrets, fetchSecretVariable: &c.fetchSecrets,
		sourceSecretVariable: &c.sourceSecrets, tagSecretVariable: &c.tagSecrets,
	} {
		*secrets = fromEnvironment(variable)
		if err := checkSecrets(variable, *secrets, used); err != nil {
			return c, err
		}
	}
	if len(c.inspectSecrets) == 0 {
		return c, hinted{errors.New(inspectSecretVariable + " is not set, and there is no default secret"), makeOne}
	}
	if c.apps, err = f.loadApps(); err != nil {
		return c, err
	}
	for i, app := range c.apps {
		if err := app.Validate(); err != nil {
			return c, fmt.Errorf("the app %q: %w", app.ID(), err)
		}
		if slices.ContainsFunc(c.apps[:i], func(other apps.App) bool { return other.ID() == app.ID() }) {
			return c, fmt.Errorf("two apps are called %q", app.ID())
		}
		if err := checkSecrets("the app "+app.ID(), slices.Concat(app.SubmitTokens, app.ReviewTokens, app.CallbackKeys), used); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (f appFlags) loadApps() (all []apps.App, err error) {
	if f.Apps != "" {
		if all, err = apps.Read(f.Apps); err != nil {
			return nil, fmt.Errorf("--apps: %w", err)
		}
	}
	only := apps.App{
		Name: apps.Default, SubmitTokens: fromEnvironment(submitTokenVariable), ReviewTokens: fromEnvironment(reviewTokenVariable),
		SubmitScopes: f.SubmitScopes, CallbackURL: f.CallbackURL, CallbackKeys: fromEnvironment(callbackKeyVariable),
		Policy: verdict.Policy{Allow: f.Allow, Disarm: f.Disarm, AutoApprove: f.AutoApprove},
	}
	if f.StoreDir != "" {
		only.Storage = &apps.Storage{Directory: f.StoreDir, Scan: true}
	}
	if len(only.SubmitTokens)+len(only.ReviewTokens)+len(f.StoreDir+f.CallbackURL) > 0 {
		all = append(all, only)
	} else if len(all) > 0 && (len(f.Allow) > 0 || f.Disarm || f.AutoApprove) {
		return nil, hinted{errors.New("--allow, --disarm and --auto-approve are for the default app, which has no token"), "give the apps of --apps an [apps.policy]"}
	}
	if len(all) == 0 {
		return nil, hinted{errors.New("no app has a token"), "set " + submitTokenVariable + " and " + reviewTokenVariable + ", or give --apps; " + makeOne}
	}
	return all, nil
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
