//go:build unix

package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/payloads/s3"
)

// The bucket of a [Seaweed], and the only credentials that it takes.
const (
	Bucket    = "payloads"
	AccessKey = "tenure"
	SecretKey = "not-a-real-secret"
)

// A Seaweed is a server of SeaweedFS on loopback, which speaks S3's protocol.
type Seaweed struct {
	Address string

	args []string
	cmd  *exec.Cmd
}

// StartSeaweed starts one that keeps its data in a folder. It needs "weed" on the path.
func StartSeaweed(ctx context.Context, dir string) (*Seaweed, error) {
	identities := filepath.Join(dir, "s3.json")
	const text = `{"identities": [{"name": "tenure", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Write"]}]}`
	if err := os.WriteFile(identities, fmt.Appendf(nil, text, AccessKey, SecretKey), 0o600); err != nil {
		return nil, err
	}
	s := &Seaweed{args: []string{
		"server", "-s3", "-dir=" + dir, "-s3.config=" + identities, "-ip=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0",
		"-master.volumeSizeLimitMB=1000", "-volume.max=30", "-filer.localSocket=" + filepath.Join(dir, "filer"), "-s3.localSocket=" + filepath.Join(dir, "s3"),
	}}
	addresses := FreeAddresses(ctx, 8)
	for i, flag := range strings.Fields("s3.port s3.port.grpc master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc") {
		s.args = append(s.args, "-"+flag+"="+strings.TrimPrefix(addresses[i], "127.0.0.1:"))
	}
	s.Address = addresses[0]
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("start SeaweedFS: %w", err)
	}
	return s, nil
}

func (s *Seaweed) start(ctx context.Context) error {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "weed", s.args...)
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd = cmd
	client, err := minio.New(s.Address, &minio.Options{Creds: s.Config().Credentials, Transport: &http.Transport{DisableKeepAlives: true}, MaxRetries: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// It takes a first write at once, and the next only after a quarter of a minute.
	for puts := 0; puts < 3; {
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // the put shows whether it is there
		_, err := client.PutObject(ctx, Bucket, "ready", strings.NewReader("1"), 1, minio.PutObjectOptions{})
		if err == nil {
			puts++
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return errors.Join(ctx.Err(), err)
		}
	}
	return nil
}

// Config is that of its bucket.
func (s *Seaweed) Config() s3.Config {
	return s3.Config{Bucket: Bucket, Endpoint: "http://" + s.Address, Credentials: credentials.NewStaticV4(AccessKey, SecretKey, "")}
}

// Signal sends it one, as to pause it.
func (s *Seaweed) Signal(signal os.Signal) error { return s.cmd.Process.Signal(signal) }

// Close kills it.
func (s *Seaweed) Close() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have died
		_ = s.cmd.Wait()
	}
}
