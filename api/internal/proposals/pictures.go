package proposals

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// An album says where a proposal's pictures are. Their JPEG files follow one another in one blob.
type album struct {
	Blob   blobs.ID        `json:"blob"`
	SHA256 string          `json:"sha256"`
	Sizes  []pictures.Size `json:"sizes"`
	// Offsets has the start of each file, and then the end of the last.
	Offsets []int64 `json:"offsets"`
}

// wantsPictures reports whether the result has pictures, of a file that it gets checked.
func (p Proposal) wantsPictures(r *result) bool {
	state, _ := p.decide(r.facts)
	return state == verdict.Checked && len(r.Pictures) > 0 && len(r.Pictures) <= r.facts.Pages
}

// takePictures stores them in the transaction of the verdict. If there is no room for them, the verdict is given without.
func (s *Service) takePictures(c *server.Call, r *result, proposal Proposal) error {
	files, err := pictures.Encode(r.attached, r.Pictures)
	if err != nil {
		return server.ErrIncomplete
	}
	made := album{Sizes: r.Pictures, Offsets: []int64{0}}
	for i, file := range files {
		made.Offsets = append(made.Offsets, made.Offsets[i]+int64(len(file)))
	}
	file, err := s.blobs.Receive(bytes.NewReader(bytes.Join(files, nil)))
	if err == nil {
		defer file.Close()
		err = s.blobs.Put(c.Ctx, file, func(tx *store.Tx, blob blobs.ID) error {
			made.Blob, made.SHA256 = blob, file.SHA256
			return s.judge(tx, c, r, proposal, &made)
		})
	}
	if err == nil {
		return nil
	} else if !errors.Is(err, errNoUseForPictures) {
		s.engine.Log.Warn("a file's pictures were not stored", "job", c.Job, "error", err)
	}
	return s.db.Update(c.Ctx, func(tx *store.Tx) error { return s.judge(tx, c, r, proposal, nil) })
}

// errNoUseForPictures undoes their storing.
var errNoUseForPictures = errors.New("the result does not get the file checked")

// Picture gives the picture of the page in the path, for a file that is checked or approved.
func (s *Service) Picture(c *server.Call) error {
	proposal, err := s.read(c.Ctx, c.App, c.Job)
	if err != nil {
		return err
	} else if !proposal.Viewable() {
		return errNotChecked
	}
	page, err := strconv.Atoi(c.R.PathValue("page"))
	if err != nil || page < 1 || page > len(proposal.Pictures) {
		return server.ErrNotFound
	}
	whole, err := s.blobs.Open(c.Ctx, proposal.Album.Blob, proposal.Album.SHA256)
	if err != nil {
		return err
	}
	start, end := proposal.Album.Offsets[page-1], proposal.Album.Offsets[page]
	c.SHA256 = proposal.SHA256
	return c.WriteFile(struct {
		io.ReadSeeker
		io.Closer
	}{io.NewSectionReader(whole, start, end-start), whole}, http.Header{
		"Content-Type": {"image/jpeg"}, "Etag": {fmt.Sprintf(`"%s-%d"`, proposal.Album.SHA256, page)}, "Cache-Control": {"no-store"},
	})
}
