// Package s3 keeps large payloads in a bucket of Amazon S3, or of any service that speaks its protocol: see [store.PayloadConfig].
//
// It needs the rights to get, put, delete and list. In a bucket with versions, what is collected or erased stays until a lifecycle rule removes it.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/store"
)

// Config says where the blobs are.
type Config struct {
	// Bucket must exist. Prefix starts the name of each object.
	Bucket, Prefix string
	// Endpoint is the service's URL. The default is https://s3.amazonaws.com.
	Endpoint string
	// Region is asked of the service by default.
	Region string
	// Credentials are by default those in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else in ~/.aws/credentials. For those of the
	// machine's or the pod's role, give credentials.NewIAM("").
	Credentials *credentials.Credentials
	// Transport, if it is set, carries the requests.
	Transport http.RoundTripper
}

// New returns such a place. It does not contact the service.
func New(cfg Config) (store.Blobs, error) {
	endpoint, err := url.Parse(cmp.Or(cfg.Endpoint, "https://s3.amazonaws.com"))
	switch {
	case err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "":
		return nil, check.Refuse("the bucket's endpoint must be https://HOST or http://HOST")
	case cfg.Bucket == "":
		return nil, check.Refuse("the bucket has no name")
	}
	if cfg.Credentials == nil {
		cfg.Credentials = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:      cfg.Credentials,
		Secure:     endpoint.Scheme == "https",
		Region:     cfg.Region,
		Transport:  cfg.Transport,
		MaxRetries: 3,
	})
	if err != nil {
		return nil, fmt.Errorf("the bucket: %w", check.Invalid(err))
	}
	b := &bucket{client: client, name: cfg.Bucket}
	if prefix := strings.Trim(cfg.Prefix, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	return b, nil
}

type bucket struct {
	client       *minio.Client
	name, prefix string
}

func (b *bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{DisableMultipart: true})
	return err
}

// maxObject is far beyond any that Tenure writes.
const maxObject = 256 << 20

func (b *bucket) Get(ctx context.Context, name string) ([]byte, error) {
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, min(max(info.Size, 0), maxObject)+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(body, maxObject))
	return data.Bytes(), errors.Join(err, body.Close())
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	return b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{})
}

func (b *bucket) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true}) {
			if !yield(strings.TrimPrefix(object.Key, b.prefix), object.Err) || object.Err != nil {
				return
			}
		}
		if ctx.Err() != nil {
			yield("", ctx.Err())
		}
	}
}
