package testkit

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// An S3 is the host and port of a real server. Each user's name is its access key and its secret too.
type S3 string

// RealS3 starts SeaweedFS with the user "admin" and the given users, each with its list of allowed actions.
func RealS3(t testing.TB, users map[string][]string) S3 {
	t.Helper()
	Need(t, "weed")
	type identity struct {
		Name        string              `json:"name"`
		Credentials []map[string]string `json:"credentials"`
		Actions     []string            `json:"actions"`
	}
	var identities []identity
	users["admin"] = []string{"Admin", "Read", "Write", "List", "Tagging"}
	for name, actions := range users {
		identities = append(identities, identity{name, []map[string]string{{"accessKey": name, "secretKey": name}}, actions})
	}
	config, err := json.Marshal(map[string][]identity{"identities": identities})
	args := []string{t.TempDir()}
	Must(t, err)
	Must(t, os.WriteFile(args[0]+"/users.json", config, 0o600))
	for range 8 {
		args = append(args, freePort(t))
	}
	stop, err := start("s3", args...)
	Must(t, err)
	t.Cleanup(stop)
	server := S3("127.0.0.1:" + args[1])
	Eventually(t, "the S3 server has started", func() bool { _, err := server.As(t, "admin").ListBuckets(t.Context()); return err == nil })
	return server
}

// As returns a client with a user's credentials.
func (s S3) As(t testing.TB, user string) *minio.Client {
	t.Helper()
	client, err := minio.New(string(s), &minio.Options{Creds: credentials.NewStaticV4(user, user, ""), Region: "us-east-1", MaxRetries: 1})
	Must(t, err)
	return client
}

// MakeBucket creates a bucket, and returns once it accepts objects.
func (s S3) MakeBucket(t testing.TB, name string, versioned bool) {
	t.Helper()
	admin := s.As(t, "admin")
	Must(t, admin.MakeBucket(t.Context(), name, minio.MakeBucketOptions{}))
	if versioned {
		Must(t, admin.EnableVersioning(t.Context(), name))
	}
	Eventually(t, "the bucket takes objects", func() bool {
		_, err := admin.PutObject(t.Context(), name, "first", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		return err == nil
	})
}
