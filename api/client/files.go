package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// maxFileBytes is the largest file that lazaret can be configured to accept.
const maxFileBytes = 64 << 20

// ErrDigest says that the downloaded bytes do not match the SHA-256 that lazaret sent with them.
var ErrDigest = errors.New("lazaret: the file does not have its digest")

// A File is a PDF whose digest has been verified.
type File struct {
	Content []byte
	SHA256  string
}

// Preview gives the file of a checked or approved proposal.
func (p Proposals) Preview(ctx context.Context, id string) (File, error) {
	return verified(p.do(ctx, call{path: pathOf(id) + "/preview", token: p.ReviewToken}))
}

// Accepted gives the file of an approved proposal. It needs no token.
func (p Proposals) Accepted(ctx context.Context, id string) (File, error) {
	return verified(p.do(ctx, call{path: "accepted/" + url.PathEscape(id)}))
}

// Picture gives a JPEG file of a page of a checked or approved proposal. Pages count from 1.
func (p Proposals) Picture(ctx context.Context, id string, page int) ([]byte, error) {
	return contentOf(p.do(ctx, call{path: pathOf(id) + "/pictures/" + strconv.Itoa(page), token: p.eitherToken()}))
}

func contentOf(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxFileBytes))
	if err != nil {
		return nil, err
	}
	return content, nil
}

func verified(response *http.Response, err error) (File, error) {
	content, err := contentOf(response, err)
	if err != nil {
		return File{}, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	if digest != response.Header.Get("X-Content-Sha256") {
		return File{}, ErrDigest
	}
	return File{content, digest}, nil
}
