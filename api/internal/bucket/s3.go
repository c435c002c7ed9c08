package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

type s3 struct {
	client    *minio.Core
	transport http.RoundTripper
	bucket    string
}

func openS3(storage apps.Storage) (Bucket, error) {
	endpoint, err := url.Parse(storage.Endpoint)
	if err = errors.Join(err, s3utils.CheckValidBucketName(storage.Bucket)); err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(storage.AccessKey, storage.SecretKey, ""),
		Secure: endpoint.Scheme == "https", Region: storage.Region, Transport: transport, MaxRetries: 2,
	})
	return s3{client, transport, storage.Bucket}, err
}

func (s s3) Look(ctx context.Context, key Key, _ int64) (Object, error) {
	info, err := s.client.StatObject(ctx, s.bucket, string(key), minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
		if exists, err := s.client.BucketExists(ctx, s.bucket); err == nil && !exists {
			return Object{}, fmt.Errorf("there is no bucket %q", s.bucket)
		}
	}
	if err != nil {
		return Object{}, meaning(minio.ToErrorResponse(err).StatusCode, err)
	}
	return describe(key, info)
}

func describe(key Key, info minio.ObjectInfo) (Object, error) {
	object := Object{Key: key, ETag: info.ETag, Size: info.Size}
	if info.ETag == "" || info.Size < 0 {
		return object, errors.New("the store gives no ETag or no length")
	}
	if info.VersionID != "" && info.VersionID != "null" {
		object.version, object.Identity = info.VersionID, fmt.Sprintf("etag %q size %d version %q", info.ETag, info.Size, info.VersionID)
		return object, nil
	}
	// The time is in whole seconds, so it tells two writes apart only once the store's clock has moved on.
	now, err := http.ParseTime(info.Headers.Get("Date"))
	object.Identity, object.Unsettled = fmt.Sprintf("etag %q size %d modified %d", info.ETag, info.Size, info.LastModified.Unix()), !now.After(info.LastModified)
	return object, err
}

func (s s3) Copy(ctx context.Context, object Object, to io.Writer) error {
	var options minio.GetObjectOptions
	if err := options.SetMatchETag(object.ETag); err != nil {
		return err
	}
	body, info, _, err := s.client.GetObject(ctx, s.bucket, string(object.Key), options)
	if err != nil {
		return meaning(minio.ToErrorResponse(err).StatusCode, err)
	}
	defer body.Close()
	if served, err := describe(object.Key, info); err != nil {
		return err
	} else if served.Identity != object.Identity {
		return ErrChanged
	}
	_, err = io.CopyN(to, body, object.Size)
	return err
}

func meaning(status int, err error) error {
	switch status {
	case http.StatusNotFound:
		return ErrGone
	case http.StatusPreconditionFailed:
		return ErrChanged
	// S3 answers 400 for an object that is encrypted with its client's own key, and for too many tags.
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return fmt.Errorf("%w, with %d: %w", ErrDenied, status, err)
	}
	return err
}
