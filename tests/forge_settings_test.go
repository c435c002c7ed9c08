//go:build deep

package tests

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// expectRejection also wants the forge's setting named, to the app and in the worker's log.
func (s sourceService) expectRejection(t *testing.T, revision, code, setting string) {
	t.Helper()
	body, _ := json.Marshal(stack.Pin("acme", "widgets", revision))
	answer, err := s.api.Call(t.Context(), s.Secrets.Submit, "POST", "/sbom/widgets/ingest", http.Header{"Idempotency-Key": {"key"}}, body)
	var receipt struct{ Outcome, Code, Message string }
	testkit.Must(t, errors.Join(err, json.Unmarshal(answer, &receipt)))
	if receipt.Outcome != "source-rejected" || receipt.Code != code || !strings.Contains(receipt.Message, setting) {
		t.Errorf("%+v", receipt)
	}
	testkit.Eventually(t, "the worker's log names "+setting, func() bool { return strings.Contains(read(t, s.worker.Log), setting) })
}

func TestDeepAForgeWithUnprefixedArchives(t *testing.T) {
	testkit.NeedProgram(t, "syft")
	forge := startGitea(t, "[repository]", "PREFIX_ARCHIVE_FILES = false")
	revision := forge.push(t, "widgets", widgetsFiles)
	serveSources(t, newStack(t), forge.URL, nil).expectRejection(t, revision, "outside_root", "PREFIX_ARCHIVE_FILES")
	ingestWidgets(t, serveSources(t, newStack(t), forge.URL, []string{"LAZARET_UNPREFIXED_ARCHIVES=true"}), forge, revision)
}

// startObjectStore gives the address of a SeaweedFS, whose one user has the key and the secret "forge".
func startObjectStore(t *testing.T) string {
	t.Helper()
	testkit.NeedProgram(t, "weed")
	words := []string{"../scripts/s3", t.TempDir()}
	const users = `{"identities": [{"name": "forge", "credentials": [{"accessKey": "forge", "secretKey": "forge"}], "actions": ["Admin"]}]}`
	testkit.Must(t, os.WriteFile(words[1]+"/users.json", []byte(users), 0o600))
	for range 8 {
		words = append(words, strings.TrimPrefix(stack.FreeAddress(), "127.0.0.1:"))
	}
	process, err := stack.Start(words[1]+"/script.log", false, nil, words...)
	testkit.Must(t, err)
	t.Cleanup(process.Stop)
	address := "127.0.0.1:" + words[2]
	testkit.Eventually(t, "SeaweedFS has started", func() bool { return stack.Listens(t.Context(), address) })
	return address
}

func TestDeepAForgeThatKeepsArchivesInAnObjectStore(t *testing.T) {
	testkit.NeedProgram(t, "syft")
	store := startObjectStore(t)
	for _, direct := range []bool{true, false} {
		t.Run(fmt.Sprint("SERVE_DIRECT=", direct), func(t *testing.T) {
			// A Gitea that streams its archives stores none.
			forge := startGitea(t, "[repository]", "STREAM_ARCHIVES = false", "[storage.repo-archive]", "STORAGE_TYPE = minio", "MINIO_ENDPOINT = "+store,
				"MINIO_ACCESS_KEY_ID = forge", "MINIO_SECRET_ACCESS_KEY = forge", fmt.Sprint("SERVE_DIRECT = ", direct))
			revision := forge.push(t, "widgets", widgetsFiles)
			if s := serveSources(t, newStack(t), forge.URL, nil); direct {
				s.expectRejection(t, revision, "off_host_redirect", "SERVE_DIRECT")
			} else {
				s.expectIngest(t, "widgets", revision, "ingested")
			}
		})
	}
}
