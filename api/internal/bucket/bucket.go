// Package bucket reads the objects in an app's storage, and their tags. Its main concern is to tell the bytes that are
// at a key now from any that were there before.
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

// The errors that say something about the object. Any other error may be temporary.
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
	// Identity changes whenever the bytes do, even if the ETag stays the same.
	Identity string
	// Unsettled says that the object is so new that, for up to a second, an overwrite could get the same identity.
	Unsettled bool

	version string
}

// Tags are all the tags of one object.
type Tags map[string]string

// A Bucket gives access to an app's objects, in a directory or on an S3 server. It is safe for concurrent use.
type Bucket interface {
	// Look describes the object at key. ETag and Identity stay empty if computing them would mean reading more than most bytes.
	Look(ctx context.Context, key Key, most int64) (Object, error)
	// Copy writes the object's bytes. It succeeds only if it wrote all of them, and the object had not changed.
	Copy(ctx context.Context, object Object, to io.Writer) error
	// Tags and SetTags read and replace the object's tags. They return ErrDenied if the storage has no tags.
	Tags(ctx context.Context, object Object) (Tags, error)
	SetTags(ctx context.Context, object Object, tags Tags) error
}

// Open returns the Bucket for an app's storage. It does not call an S3 server.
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

// ParseKey validates a key. Its error is a sentence for the app's developer.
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
