package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// This file makes the tagging calls itself, because minio-go refuses tags that are not ASCII, which S3 allows. An
// object with such a tag could otherwise never be tagged as infected.

const maxTaggingBytes = 64 << 10

type tagging struct {
	XMLName xml.Name `xml:"Tagging"`
	Space   string   `xml:"xmlns,attr"`
	TagSet  struct{ Tag []tag }
}

type tag struct{ Key, Value string }

func (s s3) Tags(ctx context.Context, object Object) (Tags, error) {
	answer, err := s.callTagging(ctx, "GET", object, http.Header{}, nil)
	var document tagging
	if err == nil {
		err = xml.Unmarshal(answer, &document)
	}
	tags := Tags{}
	for _, tag := range document.TagSet.Tag {
		tags[tag.Key] = tag.Value
	}
	return tags, err
}

func (s s3) SetTags(ctx context.Context, object Object, tags Tags) error {
	document := tagging{Space: "http://s3.amazonaws.com/doc/2006-03-01/"}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		document.TagSet.Tag = append(document.TagSet.Tag, tag{key, tags[key]})
	}
	body, err := xml.Marshal(document)
	if err == nil {
		sum := md5.Sum(body)
		_, err = s.callTagging(ctx, "PUT", object, http.Header{"Content-Md5": {base64.StdEncoding.EncodeToString(sum[:])}}, body)
	}
	return err
}

func (s s3) callTagging(ctx context.Context, method string, object Object, header http.Header, body []byte) ([]byte, error) {
	query := url.Values{"tagging": {""}}
	if object.version != "" {
		query.Set("versionId", object.version)
	}
	signed, err := s.client.PresignHeader(ctx, method, s.bucket, string(object.Key), 15*time.Minute, query, header)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, signed.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := s.transport.RoundTrip(request) // An http.Client would put the signature into its errors.
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, meaning(response.StatusCode, fmt.Errorf("the store answered a call for tags with %d", response.StatusCode))
	}
	return io.ReadAll(io.LimitReader(response.Body, maxTaggingBytes))
}
