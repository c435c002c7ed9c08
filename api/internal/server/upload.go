package server

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"time"
)

const (
	// maxTransits is how many files one app, or the public, can have in memory at once.
	maxTransits = 32
	transitWait = 10 * time.Second
	// formOverhead is room for a form's boundaries and other fields.
	formOverhead = 64 << 10
)

func (c *call) beginTransit() (release func(), err error) { return c.takePlace(c.transits[c.app]) }

func (c *call) takePlace(places chan struct{}) (release func(), err error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-time.After(transitWait):
	case <-c.r.Context().Done():
	}
	return nil, errBusy
}

// contentType gives "" for one that cannot be read. Any but a form and JSON is taken as the file.
func (c *call) contentType() (mediaType string, parameters map[string]string) {
	mediaType, parameters, _ = mime.ParseMediaType(c.r.Header.Get("Content-Type"))
	return mediaType, parameters
}

// upload gives the request's body, or the one file of its form.
func (c *call) upload() ([]byte, error) {
	limit := int64(c.pipeline.MaxBytes)
	tooLarge := newProblem(http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The file is larger than %d bytes.", limit))
	mediaType, parameters := c.contentType()
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, newProblem(http.StatusUnsupportedMediaType, "unsupported_media_type",
			"Send the PDF itself, uncompressed, as the body or as a form's file.")
	}
	if c.r.ContentLength > limit+formOverhead {
		return nil, tooLarge
	}

	body := http.MaxBytesReader(c.w, c.r.Body, limit+formOverhead)
	var content []byte
	var err error
	if mediaType == "multipart/form-data" {
		content, err = onlyFile(multipart.NewReader(body, parameters["boundary"]))
	} else {
		content, err = io.ReadAll(body)
	}
	_, overflowed := errors.AsType[*http.MaxBytesError](err)
	switch {
	case overflowed || int64(len(content)) > limit:
		return nil, tooLarge
	case errors.Is(err, errNotOneFile):
		return nil, errNotOneFile
	case err != nil:
		return nil, errIncomplete
	case len(content) == 0:
		return nil, newProblem(http.StatusBadRequest, "empty_file", "The file is empty.")
	}
	return content, nil
}

var errNotOneFile = invalid("The form must hold exactly one file.")

func onlyFile(form *multipart.Reader) (content []byte, err error) {
	for files := 0; ; {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && files == 1: //nolint:errorlint // A wrapped EOF is a form that was cut short.
			return content, nil
		case err == io.EOF || files > 1: //nolint:errorlint // As above.
			return nil, errNotOneFile
		case err != nil:
			return nil, err
		case part.FileName() != "":
			files++
			if content, err = io.ReadAll(part); err != nil {
				return nil, err
			}
		}
	}
}
