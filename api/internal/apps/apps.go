// Package apps describes the apps that the API serves, and finds the one that a token belongs to.
package apps

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// Default is the name of the app that the environment describes, and the account of an app that names none.
const Default = "default"

// An App is one client of the API, and can reach only its own data. It can have several secrets of each kind, for rotation.
type App struct {
	Account      string   `toml:"account"`
	Name         string   `toml:"name"`
	SubmitTokens []string `toml:"submit_tokens"`
	ReviewTokens []string `toml:"review_tokens"`
	// SubmitScopes are the extra scopes that the submit tokens have.
	SubmitScopes []ScopeName `toml:"submit_scopes"`

	CallbackURL  string         `toml:"callback_url"`
	CallbackKeys []string       `toml:"callback_keys"`
	Storage      *Storage       `toml:"store"`
	Policy       verdict.Policy `toml:"policy"`
}

// A Storage is where an app keeps its objects: a directory, or a bucket of an S3 server.
type Storage struct {
	Directory string `toml:"directory"`

	Endpoint  string `toml:"endpoint"`
	Region    string `toml:"region"`
	Bucket    string `toml:"bucket"`
	AccessKey string `toml:"access_key"`
	SecretKey string `toml:"secret_key"`

	// Scan permits the API to read and scan the objects.
	Scan bool `toml:"scan"`
	// Encrypted says that the app encrypts what it stores, so that a scan would find nothing.
	Encrypted bool `toml:"encrypted"`
}

// ID returns the key under which the app's data is stored.
func (a App) ID() string {
	return strings.TrimPrefix(cmp.Or(a.Account, Default)+"/"+a.Name, Default+"/")
}

// Proposes reports whether the app can propose files. Even under auto_approve that takes a review token, since only a
// review token can erase a published file.
func (a App) Proposes() bool { return len(a.ReviewTokens) > 0 }

// Split returns the account and the name that make up an [App.ID].
func Split(id string) (account, name string) {
	if account, name, found := strings.Cut(id, "/"); found {
		return account, name
	}
	return Default, id
}

// A Scope is what a token is for.
type Scope int

// The scopes. A combination, such as Submit|Review, means either of them.
const (
	Submit Scope = 1 << iota
	Review
	Sources
)

// A ScopeName is the name of a scope in the configuration.
type ScopeName string

const sourcesName ScopeName = "sources"

// A TokenHash stands for a token where the token must not be kept.
type TokenHash [sha256.Size]byte

// Hash returns the hash of a token.
func Hash(token string) TokenHash { return sha256.Sum256([]byte(token)) }

// Identify returns the app that owns a token, and the token's scope, which is 0 if no token matches. It compares every
// token, in constant time.
func Identify(all []App, presented TokenHash) (owner App, has Scope) {
	for _, app := range all {
		submit := Submit
		if slices.Contains(app.SubmitScopes, sourcesName) {
			submit |= Sources
		}
		for scope, tokens := range map[Scope][]string{submit: app.SubmitTokens, Review: app.ReviewTokens} {
			for _, token := range tokens {
				if expected := Hash(token); subtle.ConstantTimeCompare(presented[:], expected[:]) == 1 {
					owner, has = app, scope
				}
			}
		}
	}
	return owner, has
}
