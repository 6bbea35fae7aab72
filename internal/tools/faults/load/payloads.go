package load

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// This is the load on encryption and blobs.

// bulky has one attempt, so a job of this kind fails for good if its content is ever missing or wrong.
var bulky = scheduler.NewResultKind[string, string](check.Bulky).With(inMixed)

// bareKey leaves data keys as they are, so that the checker can read what they encrypt.
type bareKey struct{}

func (bareKey) Wrap(_ context.Context, key []byte, _ string) ([]byte, error)   { return key, nil }
func (bareKey) Unwrap(_ context.Context, key []byte, _ string) ([]byte, error) { return key, nil }

func (n *Node) setUpPayloads(cfg *store.PayloadConfig) (err error) {
	if n.Blobs == "" {
		return nil
	}
	if err := os.MkdirAll(n.Blobs, 0o700); err != nil {
		return err
	}
	cfg.MasterKey = bareKey{}
	cfg.KeepBlobs = n.KeepBlobs
	cfg.Blobs, err = payloads.Folder(n.Blobs)
	return err
}

// contentOf is the arguments of the job with an id. The larger of the two is a blob.
func contentOf(id string, isLarge bool) string {
	if isLarge {
		return strings.Repeat(check.Private+id, 5000)
	}
	return check.Private + id
}

// enqueueBulky has some jobs wait for longer than a blob that nothing names is kept.
func (n *Node) enqueueBulky(ctx context.Context) {
	o := scheduler.Options{ID: n.name(), Tenant: pick(n, "", "other"), After: pick(n, 0, 0, 2*n.KeepBlobs)}
	receipt, err := n.jobs.Enqueue(ctx, bulky.Job(contentOf(o.ID, pick(n, true, true, false))).With(o))
	n.told(check.Enqueued, jobKey(check.Mixed, o.ID), 0, duplicate(receipt.Outcome, err))
}

// echo leaves its arguments in its result and in its log.
func echo(_ context.Context, job *scheduler.Attempt, content string) (string, error) {
	if content != contentOf(job.ID(), true) && content != contentOf(job.ID(), false) {
		return "", errors.New("these are not its arguments")
	}
	job.Slog().Info(contentOf(job.ID(), false))
	return content, nil
}
