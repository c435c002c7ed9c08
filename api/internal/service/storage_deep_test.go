//go:build deep

package service_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/minio/minio-go/v7"
	"golang.org/x/sys/unix"
)

func TestDeepAFullVolumeRefusesUploadsAndRecovers(t *testing.T) {
	volume := t.TempDir()
	if err := unix.Mount("tmpfs", volume, "tmpfs", 0, "size=32m"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("it needs root: ", err)
	} else {
		testkit.Must(t, err)
	}
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(volume, unix.MNT_DETACH)) })
	w, sent := newWorld(t, volume+"/db"), 0
	fill := func(facts string) (stored []answer) {
		for c := w.polling("a"); ; stored = append(stored, w.finish(c, facts)) {
			if sent++; w.propose("ann", noise(2<<20+sent)).status != 202 {
				break
			}
		}
		w.propose("ann", "small").is("503 pdf_checking_unavailable storage_full")
		w.call(submit, "GET", "/v1/availability", "").is("200 storage_full")
		w.expectMetrics("upload_room_bytes 0")
		if len(stored) == 0 {
			t.Fatal("nothing fitted")
		}
		return stored
	}
	// Something else takes the last byte.
	overfill := func() {
		if err := os.WriteFile(fmt.Sprint(volume, "/other", sent), make([]byte, 32<<20), 0o600); err == nil {
			t.Fatal("the volume is not full")
		}
	}
	recovered := func() {
		w.polling("a")
		if got := w.call(submit, "GET", "/v1/availability", ""); !got.Available {
			t.Fatal(got.body)
		} else if room, _ := w.gauge("upload_room_bytes"); room <= 0 || room > 32<<20 {
			t.Fatalf("uploads are admitted, with room for %v bytes", room)
		}
	}

	fill(refused)
	w.Advance(7 * 24 * time.Hour)
	w.upkeep()
	recovered()
	stored := fill(passed)
	w.erase(stored[0].ID).is("204")
	w.erase(stored[1].ID).is("204")
	recovered()

	stored = append(stored[2:], fill(passed)...)
	testkit.Must(t, w.db.Close())
	overfill()
	w = w.start()
	testkit.Must(t, testkit.Open(t, w.location).Backup(t.Context(), t.TempDir()+"/backup"))
	for _, proposal := range stored {
		w.erase(proposal.ID).is("204")
	}
	if info, err := os.Stat(w.location); err != nil || info.Size() > 1<<20 || w.count("jobs") != 0 {
		t.Fatalf("the space was not given back: %v, %v", info, err)
	}
	sent++
	overfill()
	w.propose("ann", "small").is("503 pdf_checking_unavailable storage_full")
	w.upkeep() // This uses the reserve up.
	sent++
	overfill()
	if status, body := w.operation("/readyz"); status != 503 || !strings.Contains(body, "full") {
		t.Error(status, body)
	}
	testkit.Must(t, os.Remove(fmt.Sprint(volume, "/other", sent-1)))
	testkit.Must(t, os.Remove(fmt.Sprint(volume, "/other", sent-2)))
	recovered()
	w.publish(w.polling("a"), noise(8<<20))
}

func TestDeepFilesInABucket(t *testing.T) {
	s3 := testkit.RealS3(t, map[string][]string{})
	// This stands for the agent that gives a pod its identity.
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"AccessKeyId":"admin","SecretAccessKey":"admin","Expiration":%q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer agent.Close()
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.URL)
	in := func(address string) setting {
		bucket, err := blobs.OpenBucket("http://"+address, "us-east-1")
		testkit.Must(t, err)
		return func(s *setup) { s.Bucket = bucket }
	}
	for name, location := range map[string]string{"plain": testkit.SQLite(t), "versioned": testkit.Postgres(t)} {
		s3.MakeBucket(t, name, name == "versioned")
		keys := func() (found []string) {
			for object := range s3.As(t, "admin").ListObjectsIter(t.Context(), name, minio.ListObjectsOptions{Prefix: "own/", Recursive: true, WithVersions: true}) {
				testkit.Must(t, object.Err)
				found = append(found, object.Key)
			}
			return found
		}
		before := newWorld(t, location)
		early := before.publish(before.polling("a"), "early")
		w := before.start(in(string(s3) + "/" + name + "/own"))
		if rangesAndRevalidation(t, w); len(keys()) != 0 {
			t.Error("erased files are left: ", keys())
		}
		content := noise(100_000)
		kept := w.publish(w.polling("a"), content)
		if w.fetch(early.ID).is("200"); len(keys()) != 1 || w.count("pieces") != 1 {
			t.Fatal(keys())
		}
		_, err := s3.As(t, "admin").PutObject(t.Context(), name, keys()[0], strings.NewReader("x"+content[1:]), 100_000, minio.PutObjectOptions{})
		testkit.Must(t, err)
		w.fetch(kept.ID).is("500 internal_error")

		// While the bucket fails, an erasure takes effect at once, and its bytes follow.
		failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
		defer failing.Close()
		cutOff := w.start(in(failing.Listener.Addr().String() + "/" + name + "/own"))
		cutOff.propose("ann", "lost").is("503 pdf_checking_unavailable bucket_unreachable")
		cutOff.call(submit, "GET", "/v1/availability", "").is("200 bucket_unreachable")
		cutOff.erase(kept.ID).is("204")
		w.fetch(kept.ID).is("404 not_found")
		w.Advance(2 * time.Minute)
		if w.upkeep(); len(keys()) != 0 || w.count("blobs") != 1 || w.count("jobs") != 0 {
			t.Error("an orphan is left: ", keys())
		}
	}
}
