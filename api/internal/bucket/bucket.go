// Package bucket reads the objects of an app's store, and their tags. Its one
// care is to tell the bytes that are at a key now from any that were there before.
package bucket

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
)

// Any other error may pass.
var (
	ErrGone    = errors.New("there is no object at the key")
	ErrDenied  = errors.New("the store refuses")
	ErrChanged = errors.New("the object has been overwritten")
)

// An Object is what was at a key at one moment.
type Object struct {
	Key  Key
	ETag string
	Size int64
	// Identity differs for other bytes, even if their ETag does not.
	Identity string
	// Unsettled says that other bytes could still get the same identity, for up to a second.
	Unsettled bool

	version string
}

// Tags are all of an object's.
type Tags map[string]string

// A Bucket is safe for concurrent use.
type Bucket interface {
	// Look gives no ETag and no identity where it would have to read more than most bytes for them.
	Look(ctx context.Context, key Key, most int64) (Object, error)
	// Copy succeeds only if it wrote all of that very object.
	Copy(ctx context.Context, object Object, to io.Writer) error
	// Tags and SetTags give ErrDenied where there can be none.
	Tags(ctx context.Context, object Object) (Tags, error)
	SetTags(ctx context.Context, object Object, tags Tags) error
}

// Open does not call an S3 server.
func Open(storage apps.Storage) (Bucket, error) {
	if storage.Directory != "" {
		return openDirectory(storage.Directory)
	}
	return openS3(storage)
}

// A Key names an object.
type Key string

// maxKeyBytes is S3's limit.
const maxKeyBytes = 1024

// ParseKey gives an error that is a sentence for the app's developer.
func ParseKey(text string) (Key, error) {
	var rule string
	switch segments := strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '\\' }); {
	case text == "":
		rule = "is missing"
	case len(text) > maxKeyBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		rule = "must be at most 1,024 bytes of UTF-8, with no control characters"
	// Some S3 servers resolve these, and would answer for another object, a folder or another bucket.
	case len(segments) == 0 || strings.HasSuffix(text, "/") || slices.Contains(segments, "..") || slices.Contains(segments, "."):
		rule = "must have no . or .. segment, and not end in a slash"
	default:
		return Key(text), nil
	}
	return "", errors.New("key " + rule + ".")
}
