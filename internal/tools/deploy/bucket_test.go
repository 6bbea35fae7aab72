package deploy

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/payloads/s3"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestLargePayloadsInARealBucket(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 5*Patience) // SeaweedFS is slow to start, and a call to it hangs for its whole deadline
	defer cancel()
	server := Must(cluster.StartSeaweed(ctx, t.TempDir()))(t)
	t.Cleanup(server.Close)
	cfg := server.Config()
	cfg.Prefix = "a/prefix"
	bucket := Must(s3.New(cfg))(t)
	blobs := func() int {
		names := seq.Where(bucket.List(ctx, ""), func(name string) bool { return strings.Count(name, "/") == 2 })
		return len(Must(seq.Collect(names, 0))(t))
	}

	_, err := bucket.Get(ctx, "none")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, bucket.Delete(ctx, "none"))
	cfg.Credentials = credentials.NewStaticV4(cluster.AccessKey, "wrong", "")
	_, err = Must(s3.New(cfg))(t).Get(ctx, "none")
	require.Error(t, err)
	require.NotErrorIs(t, err, fs.ErrNotExist, "a refusal is not taken for a blob that is missing")

	etcd := Start(t)
	st := Open(t, etcd.Client(), store.Config{Logger: zap.NewNop(), Payloads: store.PayloadConfig{Blobs: bucket, KeepBlobs: time.Second}})
	jobs := Must(scheduler.New(st, scheduler.Config{}))(t)
	measure := scheduler.NewResultKind[string, int]("measure").With(scheduler.Options{MaxAttempts: 1})
	require.NoError(t, scheduler.HandleResult(jobs, measure, func(_ context.Context, _ *scheduler.Attempt, text string) (int, error) { return len(text), nil }))
	Run(t, jobs.Run)

	// The command brings the largest that there can be.
	random := make([]byte, 12<<20)
	rand.Read(random)
	text := base64.StdEncoding.EncodeToString(random)[2:]
	args := filepath.Join(t.TempDir(), "args.json")
	require.NoError(t, os.WriteFile(args, []byte(`"`+text+`"`), 0o600))
	enqueue := exec.CommandContext(ctx, binary, "jobs", "enqueue", "measure", "--id", "large", "--in", "1h", "--max-attempts", "1", "--args", "@"+args,
		"--endpoints", etcd.Client().Endpoints()[0], "--blobs", "s3://"+cluster.Bucket+"/a/prefix?endpoint="+cfg.Endpoint)
	enqueue.Env = []string{"AWS_ACCESS_KEY_ID=" + cluster.AccessKey, "AWS_SECRET_ACCESS_KEY=" + cluster.SecretKey}
	output, err := enqueue.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Positive(t, blobs()) // a put that takes longer than KeepBlobs is made again

	// A bucket that hangs delays only the job that needs it.
	require.NoError(t, server.Signal(syscall.SIGSTOP))
	large := jobs.Queue("").Job("large")
	require.NoError(t, large.Retry(ctx))
	require.Equal(t, 5, Must(measure.Wait(ctx, Must(jobs.Enqueue(ctx, measure.Job("small")))(t).JobRef))(t))
	Until(t, "the job is handed back", func() bool { return len(Must(jobs.Statuses(ctx))(t)[0].Unreadable) > 0 })
	require.NoError(t, server.Signal(syscall.SIGCONT))
	require.Equal(t, len(text), Must(measure.Wait(ctx, large))(t))

	require.NoError(t, large.Delete(ctx))
	Until(t, "its blob is collected", func() bool { return blobs() == 0 })
}
