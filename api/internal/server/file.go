package server

import (
	"io"
	"maps"
	"net/http"
	"strings"
	"time"
)

// stallTime is how long a reader can take nothing before it is cut off.
const stallTime = time.Minute

// pdfPolicy is the tightest Content-Security-Policy under which Chromium, Firefox and WebKit all show a PDF. With
// sandbox WebKit shows no page, and without inline styles its viewer is 150 pixels high.
const pdfPolicy = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"

// WritePDF answers with a stored file, or a range of it.
func (c *Call) WritePDF(file io.ReadSeekCloser, sha256 string, header http.Header) error {
	c.SHA256 = sha256
	maps.Copy(header, http.Header{
		"Content-Type": {"application/pdf"}, "Content-Security-Policy": {pdfPolicy}, "X-Content-Sha256": {sha256}, "Etag": {`"` + sha256 + `"`},
	})
	return c.WriteFile(file, header)
}

// WriteFile answers with a file and closes it. The file's Close must return the error of any failed read: the answer
// is then a problem, or is shorter than its Content-Length. Only a file with an ETag is served in ranges.
func (c *Call) WriteFile(file io.ReadSeekCloser, header http.Header) error {
	if header.Get("Etag") == "" || strings.Contains(c.R.Header.Get("Range"), ",") { // Each of thousands of tiny ranges would cost a read.
		c.R.Header.Del("Range")
	}
	w := &fileWriter{call: c, header: header}
	http.ServeContent(w, c.R, "", time.Time{}, file)
	switch err := file.Close(); {
	case err != nil:
		return err
	case w.status == http.StatusRequestedRangeNotSatisfiable:
		if size := header.Get("Content-Range"); size != "" {
			c.W.Header().Set("Content-Range", size)
		}
		return NewProblem(w.status, "range_not_satisfiable", "That range is not within the file.")
	case w.status >= http.StatusBadRequest:
		return NewProblem(w.status, "precondition_failed", "The file does not meet the request's condition.")
	}
	w.begin()
	return nil
}

// A fileWriter holds the header back until there are bytes, so that an error can still be the answer.
type fileWriter struct {
	call   *Call
	header http.Header
	status int
}

func (w *fileWriter) Header() http.Header    { return w.header }
func (w *fileWriter) WriteHeader(status int) { w.status = status }

func (w *fileWriter) Write(data []byte) (int, error) {
	if w.status >= http.StatusBadRequest {
		return len(data), nil
	}
	w.begin()
	_ = http.NewResponseController(w.call.W).SetWriteDeadline(time.Now().Add(stallTime)) // Only a test's writer has no deadline.
	return w.call.W.Write(data)
}

func (w *fileWriter) begin() {
	if w.call.status == 0 {
		maps.Copy(w.call.W.Header(), w.header)
		w.call.begin(w.status)
	}
}
