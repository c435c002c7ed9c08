//go:build deep

package tests

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// realBucket gives the API's environment for a new bucket, and a function that counts its files.
func realBucket(t *testing.T) (env []string, count func() int) {
	t.Helper()
	testkit.NeedProgram(t, "weed")
	words := []string{"../scripts/s3", t.TempDir()}
	testkit.Must(t, os.WriteFile(words[1]+"/users.json",
		[]byte(`{"identities":[{"name":"api","credentials":[{"accessKey":"api","secretKey":"word"}],"actions":["Admin","Read","Write","List"]}]}`), 0o600))
	for range 8 {
		_, port, _ := net.SplitHostPort(stack.FreeAddress())
		words = append(words, port)
	}
	server, err := stack.Start(words[1]+"/script.log", false, nil, words...)
	testkit.Must(t, err)
	t.Cleanup(server.Stop)
	bucket := "http://127.0.0.1:" + words[2] + "/files"
	curl := func(words ...string) outcome {
		return run(t, command(t, append([]string{
			"curl", "-sf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "api:word",
			"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
		}, words...)...))
	}
	testkit.Eventually(t, "the bucket takes objects", func() bool {
		curl("-X", "PUT", bucket)
		return curl("-X", "PUT", "--data-binary", "x", "-H", "Content-Type: text/plain", bucket+"/first").code == 0
	})
	return []string{"LAZARET_BUCKET=" + bucket, "LAZARET_BUCKET_REGION=us-east-1", "AWS_ACCESS_KEY_ID=api", "AWS_SECRET_ACCESS_KEY=word"},
		func() int { return strings.Count(curl(bucket).stdout, "<Key>files/") }
}

func TestDeepFiveHundredUploadsToABucketWhileEveryPartIsKilled(t *testing.T) {
	env, count := realBucket(t)
	if blobs := uploadWhileEveryPartIsKilled(t, env); blobs != fmt.Sprint(count()) {
		t.Errorf("the bucket has %d files, and the database knows %s", count(), blobs)
	}
}

func TestDeepAnInstallationMovesToPostgreSQLAndABucket(t *testing.T) {
	env, count := realBucket(t)
	if moveAnInstallation(t, env); count() != 3 { // Two files, and the pictures of one.
		t.Error(count(), " objects are in the bucket")
	}
}
