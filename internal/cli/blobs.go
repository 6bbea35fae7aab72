package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/payloads/s3"
	"github.com/tenure/tenure/store"
)

// payloadFlags are the global flags that make a [store.PayloadConfig].
type payloadFlags struct {
	blobs, keyFile string
}

func (f *payloadFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.blobs, "blobs", "", "where large payloads go, in place of the archive: a folder, or a `URL` such as s3://BUCKET/PREFIX?endpoint=https://HOST&region=R; give every process the same")
	flags.StringVar(&f.keyFile, "payload-key-file", "", "master keys that encrypt payloads, progress, errors and logs: one a line, 32 bytes in base64 or hex; the first wraps, and any unwraps")
}

func (f *payloadFlags) addTo(cfg *store.PayloadConfig) (err error) {
	if f.blobs != "" {
		cfg.Blobs, err = openBlobs(f.blobs)
	}
	if err != nil {
		return fmt.Errorf("--blobs: %w", err)
	}
	if f.keyFile == "" {
		return nil
	}
	keys, err := readKeys(f.keyFile)
	if err != nil {
		return err
	}
	cfg.MasterKey, err = payloads.Keys(keys...)
	return err
}

// openBlobs never shows the URL, which can have a secret.
func openBlobs(name string) (store.Blobs, error) {
	if !strings.Contains(name, "://") && !strings.HasPrefix(name, "file:") {
		return payloads.Folder(name)
	}
	u, err := url.Parse(name)
	switch {
	case err == nil && u.Scheme == "file":
		return payloads.Folder(u.Opaque + u.Host + u.Path)
	case err == nil && u.Scheme == "s3":
		return openBucket(u)
	}
	return nil, errors.New("it must be a folder, or s3://BUCKET/PREFIX?endpoint=https://HOST&region=R")
}

func openBucket(u *url.URL) (store.Blobs, error) {
	if u.User != nil {
		return nil, errors.New("other users can read a command's arguments, so put the bucket's credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	cfg := s3.Config{Bucket: u.Host, Prefix: u.Path}
	for name, values := range u.Query() {
		switch {
		case name == "endpoint":
			cfg.Endpoint = values[0]
		case name == "region":
			cfg.Region = values[0]
		case name == "credentials" && values[0] == "role":
			cfg.Credentials = credentials.NewIAM("")
		default:
			return nil, fmt.Errorf("the URL has %.40q, and can have only endpoint, region and credentials=role", name)
		}
	}
	return s3.New(cfg)
}
