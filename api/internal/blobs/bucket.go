package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ErrBucket says that the bucket failed.
var ErrBucket = server.Unavailable("bucket_unreachable", "The bucket that holds the files gave no answer. The cause is in the server's log.")

// A Bucket is the S3 bucket in which the API keeps its own files.
type Bucket struct {
	client       *minio.Core
	name, prefix string
	failing      atomic.Bool
}

// OpenBucket returns the bucket at a URL such as https://host/bucket or https://host/bucket/prefix. It does not call
// the server.
func OpenBucket(address, region string) (*Bucket, error) {
	location, err := url.Parse(address)
	if err != nil || (location.Scheme != "http" && location.Scheme != "https") || strings.ContainsAny(address, "@?# ") || strings.Trim(location.Path, "/") == "" {
		return nil, errors.New("the bucket must look like https://host/bucket, with no user or query")
	}
	name, prefix, _ := strings.Cut(strings.Trim(location.Path, "/")+"/", "/")
	identity, err := identity(region)
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(location.Host, &minio.Options{Creds: identity, Secure: location.Scheme == "https", Region: region, MaxRetries: 3})
	return &Bucket{client: client, name: name, prefix: prefix + "files/"}, err
}

// identity finds S3 credentials in the environment. It never asks the node's metadata service, whose role is not the pod's own.
func identity(region string) (*credentials.Credentials, error) {
	switch {
	case os.Getenv("AWS_ACCESS_KEY_ID") != "" && os.Getenv("AWS_SECRET_ACCESS_KEY") != "":
		return credentials.NewEnvAWS(), nil
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return credentials.New(&credentials.IAM{Region: region}), nil
	}
	return nil, errors.New("the bucket has no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the pod an identity")
}

// put uploads a blob in one request, since an interrupted multipart upload would leave its parts behind.
func (b *Bucket) put(ctx context.Context, blob blob, content io.Reader) error {
	_, err := b.client.Client.PutObject(ctx, b.name, b.prefix+string(blob.ID), content, blob.Size,
		minio.PutObjectOptions{DisableMultipart: true, ContentType: "application/octet-stream"})
	b.failing.Store(err != nil)
	return blame(err)
}

// recovered returns nil if the bucket works. It calls the bucket only if the last write failed.
func (b *Bucket) recovered(ctx context.Context) error {
	if !b.failing.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := b.remove(ctx, "none")
	b.failing.Store(err != nil)
	return err
}

func (b *Bucket) open(ctx context.Context, id ID, offset int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, b.prefix+string(id), options)
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fmt.Errorf("%s: %w", id, ErrDamaged)
	}
	return body, blame(err)
}

// remove deletes each version by its id, since a bucket with versioning would otherwise keep the bytes.
func (b *Bucket) remove(ctx context.Context, id ID) error {
	for {
		object, err := b.client.StatObject(ctx, b.name, b.prefix+string(id), minio.StatObjectOptions{})
		if minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
			return nil
		} else if err == nil {
			err = b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{VersionID: object.VersionID})
		}
		if err != nil {
			return blame(err)
		}
	}
}

func blame(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBucket, err)
	}
	return nil
}
