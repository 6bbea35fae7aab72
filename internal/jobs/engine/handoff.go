package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

var errUnknownToken = fmt.Errorf("the token is %w: it is not the latest of any job in etcd", kv.ErrNotFound)

// FindHandoff reads the job whose token that is.
func (e Engine) FindHandoff(ctx context.Context, token string) (*Queue, schema.FullJob, error) {
	queue, id, isToken := schema.ParseHandoff(token)
	if !isToken || len(token) > maxToken {
		return nil, schema.FullJob{}, errUnknownToken
	}
	q := e.Queue(queue)
	j, err := q.Stored.LoadJob(ctx, e.DB.Reader().Gathered(), id)
	if errors.Is(err, kv.ErrNotFound) || err == nil && !j.Handoff.Has(token) {
		return nil, schema.FullJob{}, errUnknownToken
	}
	return q, j, err
}

// maxToken is more than any has.
const maxToken = 2 << 10

// A Finish is an outcome from outside. Without a failure it is a success.
type Finish struct {
	Result    json.RawMessage
	Failure   string
	Permanent bool
}

// Finish gives a job's hand-off its outcome. If it has had one, that stands.
func (e Engine) Finish(ctx context.Context, token string, f Finish) error {
	return kv.RetryOnConflict(ctx, func() error {
		q, j, err := e.FindHandoff(ctx, token)
		h := j.Handoff
		switch {
		case err != nil || h.Is(schema.HandoffFinished) || h.Is(schema.HandoffRecorded):
			return err
		case j.State.Final():
			return j.ErrEnded()
		case h.Is(schema.HandoffLapsed) || h.Deadline < e.Now():
			return fmt.Errorf("%w: its deadline was %s", schema.ErrState, h.Deadline.Time().Format(time.RFC3339))
		}
		return payload.Of(e.DB).Commit(ctx, func(s *payload.Sealer) (kv.Write, bool) {
			finished := *h
			finished.Result = s.Value(j.Tenant, "the result", f.Result, payload.MaxOutput)
			finished.Error = schema.SealError(s, j.Tenant, f.Failure)
			finished.Permanent = f.Permanent
			return q.Stored.FinishHandoff(j, finished, e.Now()), true
		})
	})
}
