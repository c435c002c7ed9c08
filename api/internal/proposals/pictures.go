package proposals

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// picturesTime is how long after the verdict its pictures are still expected. A checker's call lasts no longer.
const picturesTime = 10 * time.Second

// An album says where a proposal's pictures are. Their JPEG files follow one another in one blob.
// The verdict does not wait for that blob: until it is stored, the album has only Sizes, Result and Due.
type album struct {
	Sizes []pictures.Size `json:"sizes"`
	// Result is the fingerprint of the only result whose pixels can fill the album.
	Result string    `json:"result,omitempty"`
	Due    time.Time `json:"due,omitzero"`
	Blob   blobs.ID  `json:"blob,omitempty"`
	SHA256 string    `json:"sha256,omitempty"`
	// Offsets has the start of each file, and then the end of the last.
	Offsets []int64 `json:"offsets,omitempty"`
}

// shown returns the sizes to show an app. There are none once the pictures are overdue, as when the replica that had
// the pixels died.
func (a album) shown(now store.Time) []pictures.Size {
	if a.Blob == "" && now >= store.At(a.Due) {
		return nil
	}
	return a.Sizes
}

// expectPictures records that pictures will follow. It runs in the transaction that marks the file as checked.
func (s *Service) expectPictures(tx *store.Tx, id string, r *result) {
	if len(r.Pictures) > 0 && len(r.Pictures) <= min(r.facts.Pages, s.Pictures) {
		setAlbum(tx, id, album{Sizes: r.Pictures, Result: r.fingerprint, Due: tx.Now.Add(picturesTime).UTC()})
	}
}

func setAlbum(tx *store.Tx, id string, to album) {
	tx.Exec("UPDATE proposals SET pictures = $1 WHERE id = $2", store.JSON[album]{V: to}, id)
	tx.Announce(store.Topic(id))
}

// errNoUseForPictures rolls back the transaction that stores the pictures.
var errNoUseForPictures = errors.New("the proposal does not wait for these pictures")

// fillAlbum replaces the album that waits for this result. It fails if the file has been deleted since the verdict, or
// if a replay has already filled the album.
func fillAlbum(tx *store.Tx, id string, r *result, with album) error {
	if store.Value[row](tx, "SELECT pictures AS stored_album FROM proposals WHERE id = $1 FOR UPDATE", id).StoredAlbum.V.Result != r.fingerprint {
		return errNoUseForPictures
	}
	setAlbum(tx, id, with)
	return nil
}

// takePictures stores the pictures that follow a result. The verdict is already committed, and stands even if this fails.
func (s *Service) takePictures(c *server.Call, r *result) error {
	if proposal, err := s.reportedOn(c); err != nil || proposal.Album.Result != r.fingerprint {
		return err
	}
	failure := s.storePictures(c, r)
	if failure == nil || errors.Is(failure, errNoUseForPictures) {
		return nil
	}
	s.metrics.picturesLost.Inc()
	s.engine.Log.Warn("a file's pictures were not stored", "job", c.Job, "error", failure)
	// If this fails too, the pictures become overdue.
	_ = s.db.Update(c.Ctx, func(tx *store.Tx) error { return fillAlbum(tx, c.Job, r, album{}) })
	return nil
}

func (s *Service) storePictures(c *server.Call, r *result) error {
	release, err := s.takeCheckersPlace(c)
	if err != nil {
		return err
	}
	defer release()
	files, err := pictures.Encode(r.attached, r.Pictures)
	if err != nil {
		return err
	}
	made := album{Sizes: r.Pictures, Offsets: []int64{0}}
	for i, file := range files {
		made.Offsets = append(made.Offsets, made.Offsets[i]+int64(len(file)))
	}
	file, err := s.blobs.Receive(bytes.NewReader(bytes.Join(files, nil)))
	if err != nil {
		return err
	}
	defer file.Close()
	return s.blobs.Put(c.Ctx, file, picturesTime/2, func(tx *store.Tx, blob blobs.ID) error {
		made.Blob, made.SHA256 = blob, file.SHA256
		return fillAlbum(tx, c.Job, r, made)
	})
}

// Picture serves the picture of the page that the path names, for a checked or approved file. It waits if the pictures
// are still being stored.
func (s *Service) Picture(c *server.Call) error {
	var proposal Proposal
	err := s.db.Hold(c.Ctx, store.Topic(c.Job), picturesTime, time.Second, func() (_ bool, err error) {
		proposal, err = s.read(c.Ctx, c.App, c.Job)
		return len(proposal.Pictures) == 0 || proposal.Album.Blob != "", err
	})
	if err != nil {
		return err
	} else if !proposal.Viewable() {
		return errNotChecked
	}
	page, err := strconv.Atoi(c.R.PathValue("page"))
	if err != nil || page < 1 || page >= len(proposal.Album.Offsets) {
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
