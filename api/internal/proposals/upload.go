package proposals

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
)

// formOverhead is room for a form's boundaries and other fields.
const formOverhead = 64 << 10

var (
	errEmpty      = server.NewProblem(http.StatusBadRequest, "empty_file", "The file is empty.")
	errNotOneFile = server.Invalid("The form must hold exactly one file.")
	errEncoded    = server.NewProblem(http.StatusUnsupportedMediaType, "unsupported_media_type", "Send the PDF itself, uncompressed, as the body or as a form's file.")
)

// contentType parses the Content-Type header, and returns "" if it is malformed. A body of any type but a form or JSON
// is taken as the file.
func contentType(c *server.Call) (mediaType string, parameters map[string]string) {
	mediaType, parameters, _ = mime.ParseMediaType(c.R.Header.Get("Content-Type"))
	return mediaType, parameters
}

// receive spools the request's body, or the one file of its form.
func (s *Service) receive(c *server.Call, limit int64) (*blobs.Spooled, error) {
	if encoding := c.R.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, errEncoded
	} else if c.R.ContentLength > limit+formOverhead {
		return nil, whyNotReceived(&http.MaxBytesError{}, limit)
	}
	mediaType, parameters := contentType(c)
	if mediaType != "multipart/form-data" {
		return s.spool(c, c.R.Body, limit)
	}
	form := multipart.NewReader(http.MaxBytesReader(c.W, c.R.Body, limit+formOverhead), parameters["boundary"])
	part, err := nextFile(form)
	if part == nil {
		return nil, whyNotReceived(err, limit)
	}
	file, err := s.spool(c, part, limit)
	if err != nil {
		return nil, err
	}
	if part, err = nextFile(form); part != nil || err != nil {
		file.Close()
		return nil, whyNotReceived(err, limit)
	}
	return file, nil
}

// nextFile returns the form's next file. At the end of the form it returns no part and no error.
func nextFile(form *multipart.Reader) (*multipart.Part, error) {
	for {
		if part, err := form.NextRawPart(); err == io.EOF { // A wrapped EOF is a form that was cut short.
			return nil, nil
		} else if err != nil || part.FileName() != "" {
			return part, err
		}
	}
}

func (s *Service) spool(c *server.Call, body io.ReadCloser, limit int64) (*blobs.Spooled, error) {
	file, err := s.blobs.Receive(http.MaxBytesReader(c.W, body, limit))
	if err != nil {
		return nil, whyNotReceived(err, limit)
	} else if file.Size == 0 {
		file.Close()
		return nil, errEmpty
	}
	return file, nil
}

// whyNotReceived turns the error of reading an upload into a problem. A nil error means a form with no file, or with two.
func whyNotReceived(err error, limit int64) error {
	switch _, overflowed := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		return errNotOneFile
	case overflowed:
		return server.NewProblem(http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The file is larger than %d bytes.", limit))
	case errors.Is(err, blobs.ErrSpool):
		return err
	}
	return server.ErrIncomplete
}
