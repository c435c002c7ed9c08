package service_test

import (
	"bytes"
	"errors"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/client"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

func TestTheClientMakesEveryCallAboutProposals(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t), disarming, newReceiver(t).receives)
	listener := httptest.NewServer(w.Public)
	defer listener.Close()
	ctx, proposals := t.Context(), client.Proposals{URL: listener.URL, SubmitToken: submit, ReviewToken: review}
	refusal := func(err error, want string) client.Error {
		t.Helper()
		got, ok := errors.AsType[*client.Error](err)
		if !ok || got.Code != want {
			t.Fatalf("got %v, want %s", err, want)
		}
		return *got
	}
	submission := client.Submission{Subject: "a&b é", Proposer: "ann", Key: "key", Origin: "inbox", CallbackPath: "/hook?a=1", Wait: 30 * time.Second}
	_, err := proposals.Propose(ctx, submission, strings.NewReader("original"))
	if got := refusal(err, "pdf_checking_unavailable"); got.Reason != "no_checker" || got.RetryAfter == 0 {
		t.Errorf("%+v", got)
	}
	c := w.polling("a")
	for kind, want := range map[client.Kind]string{client.Upload: "", client.Link: "no_fetcher"} {
		if got, err := proposals.Availability(ctx, kind, "ann"); err != nil || got.Reason != want || got.Available != (want == "") {
			t.Error(got, err)
		}
	}

	var checking sync.WaitGroup
	checking.Go(func() {
		w.attach(c, w.leaseWaiting(c, 25), active+announcing("copy"), "copy")
		w.attach(c, w.leaseWaiting(c, 25), passed+onePicture, "rgb")
	})
	got, err := proposals.Propose(ctx, submission, strings.NewReader("original"))
	if checking.Wait(); err != nil || got.State != client.ProposalChecked || got.Subject != submission.Subject || got.Origin != "inbox" || !got.Policy.Disarm ||
		got.Original.SHA256 != digestOf("original") || !slices.Equal(got.Original.Removed, []client.Content{"JavaScript"}) || !got.Original.SignatureVoided ||
		got.Scan.Outcome != "clean" || got.Facts.Pages != 2 || !slices.Equal(got.Pictures, []client.PictureSize{{Width: 1, Height: 1}}) || w.count("notices") != 1 {
		t.Fatalf("%+v, %v", got, err)
	}
	id := got.ID
	if picture, err := proposals.Picture(ctx, id, 1); err != nil || !bytes.HasPrefix(picture, []byte("\xff\xd8")) {
		t.Error(picture, err)
	}
	_, err = proposals.Accepted(ctx, id)
	refusal(err, "not_found")
	file, err := proposals.Preview(ctx, id)
	testkit.Must(t, err)
	got, err = proposals.Decide(ctx, id, client.Decision{Choice: client.Approve, SHA256: file.SHA256, Reason: "It is complete."})
	if err != nil || got.State != client.ProposalApproved || got.DecisionReason != "It is complete." || !got.DecidedAt.Equal(w.Now()) {
		t.Errorf("%+v, %v", got, err)
	}
	if file, err := (client.Proposals{URL: listener.URL}).Accepted(ctx, id); err != nil || string(file.Content) != "copy" {
		t.Error(file, err)
	}

	w.fetcher("f")
	link, err := proposals.ProposeLink(ctx, client.Submission{Subject: "s", Proposer: "bob", Key: "link"}, aLink)
	if err != nil || link.URL != aLink || link.State != client.ProposalChecking {
		t.Errorf("%+v, %v", link, err)
	}
	for filter, want := range map[client.Filter][2]string{
		{Limit: 1}: {link.ID, link.ID}, {After: link.ID}: {id}, {State: client.ProposalApproved}: {id}, {Proposer: "bob"}: {link.ID}, {Subject: submission.Subject}: {id},
	} {
		page, err := client.Proposals{URL: listener.URL, ReviewToken: review}.List(ctx, filter)
		if err != nil || len(page.Proposals) != 1 || [2]string{page.Proposals[0].ID, page.Next} != want {
			t.Errorf("%+v: %+v, %v", filter, page, err)
		}
	}
	if got, err := proposals.Get(ctx, link.ID, time.Millisecond); err != nil || got.ID != link.ID {
		t.Error(got, err)
	}
	refusal(proposals.Erase(ctx, id+"/../"+link.ID), "not_found")
	testkit.Must(t, proposals.Erase(ctx, id))
	_, err = proposals.Get(ctx, id, 0)
	refusal(err, "not_found")
}
