package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnAlteredFileARedirectAndHalfAnAnswerAreErrors(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/accepted/altered":
			w.Header().Set("X-Content-Sha256", strings.Repeat("0", 64))
			fmt.Fprint(w, "%PDF-")
		case "/v1/proposals/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "/v1/proposals/odd":
			fmt.Fprint(w, `{"state":"approved","size":"large"}`)
		default:
			t.Error("it asked for ", r.URL)
		}
	}))
	defer proxy.Close()
	proposals := Proposals{URL: proxy.URL + "/", SubmitToken: "token"}
	if file, err := proposals.Accepted(t.Context(), "altered"); !errors.Is(err, ErrDigest) || file.Content != nil {
		t.Error(file, err)
	}
	_, err := proposals.Get(t.Context(), "moved", 0)
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Status != http.StatusTemporaryRedirect {
		t.Error(err)
	}
	if proposal, err := proposals.Get(t.Context(), "odd", 0); err == nil || proposal.State != "" {
		t.Error(proposal, err)
	}
}
