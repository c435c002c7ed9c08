package client

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// SignatureHeader is the header that carries the signature of every callback.
const SignatureHeader = "Carlos-Signature"

const tolerance = 5 * time.Minute

// The reasons for which a [Verifier] rejects a callback.
var (
	ErrSignature = errors.New("lazaret: the callback has no valid signature")
	ErrTime      = errors.New("lazaret: the callback's time is more than 5 minutes off")
)

// A Notice is a callback's body. The same notice can be delivered twice, so for an object, act only once for each
// combination of account, app, key, ETag and verdict.
type Notice struct {
	Account string `json:"account"`
	App     string `json:"app"`

	Key       string `json:"key"`
	ETag      string `json:"etag"`
	Verdict   State  `json:"verdict"`
	Recorded  bool   `json:"recorded"`
	Engine    string `json:"engine"`
	Signature string `json:"signature"`

	// Proposal is set in a notice about a proposal. The fields about an object are then empty.
	Proposal *Proposal `json:"proposal"`
}

// A Verifier checks the signatures of callbacks with one key. The zero value refuses everything.
type Verifier struct{ key []byte }

// NewVerifier returns a Verifier for a callback key, which is given as 64 hex digits.
func NewVerifier(hexSecret string) (Verifier, error) {
	key, err := hex.DecodeString(strings.TrimSpace(hexSecret))
	if err != nil || len(key) != sha256.Size {
		return Verifier{}, errors.New("lazaret: the callback secret must be 64 hex digits")
	}
	return Verifier{key}, nil
}

// Read reads a callback's body, and gives its notice only if lazaret signed it.
func (v Verifier) Read(r *http.Request) (Notice, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
	if err != nil {
		return Notice{}, err
	}
	return v.Verify(r.Header.Get(SignatureHeader), body, time.Now())
}

// Verify checks the signature and the time in header, and returns the notice. body must be exactly the bytes received.
func (v Verifier) Verify(header string, body []byte, now time.Time) (Notice, error) {
	var times, macs []string
	for field := range strings.SplitSeq(header, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "t":
			times = append(times, value)
		case "v1":
			_, mac, _ := strings.Cut(value, ":")
			macs = append(macs, mac)
		}
	}
	if len(times) != 1 || v.key == nil {
		return Notice{}, ErrSignature
	}
	expected, valid := hmac.New(sha256.New, v.key), false
	fmt.Fprintf(expected, "%s.%s", times[0], body)
	for _, text := range macs {
		if mac, err := hex.DecodeString(text); err == nil && hmac.Equal(mac, expected.Sum(nil)) {
			valid = true
		}
	}
	if !valid {
		return Notice{}, ErrSignature
	}
	if seconds, err := strconv.ParseInt(times[0], 10, 64); err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > tolerance {
		return Notice{}, ErrTime
	}
	var notice Notice
	if err := json.Unmarshal(body, &notice); err != nil {
		return Notice{}, err
	}
	return notice, nil
}
