package admin

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/scheduler"
)

// maxFindings is how many the overview shows. The route "doctor" has them all.
const maxFindings = 50

// A checkup is the overview's last examination. It is kept for four times as long as one takes,
// so that open pages never keep etcd busy.
type checkup struct {
	mu       sync.Mutex
	findings []health.Finding
	cost     cost
	expires  time.Time
}

func (h *Handler) examiner() health.Examiner {
	return health.Examiner{Store: h.st, Jobs: h.jobs, Hooks: h.hooks}
}

// examineWork leaves out the webhooks, which are sampled.
func (h *Handler) examineWork(ctx context.Context, queues []scheduler.QueueStatus) ([]health.Finding, error) {
	found, err := h.examiner().Work(ctx, queues)
	return append(h.examiner().Space(ctx), found...), err
}

func (h *Handler) recentFindings(ctx context.Context, queues []scheduler.QueueStatus) ([]health.Finding, error) {
	c := &h.checkup
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if began.Before(c.expires) {
		return c.findings, nil
	}
	found, err := h.examineWork(ctx, queues)
	if err == nil {
		c.findings = found
		c.cost.add(time.Since(began))
		c.expires = time.Now().Add(c.cost.rest())
	}
	return found, err
}

// doctor is what "tenure doctor" finds, but for etcd's members and history.
func (h *Handler) doctor(ctx context.Context) ([]health.Finding, error) {
	queues, err := h.queuesAnyhow(ctx)
	if err != nil {
		return nil, err
	}
	ofWork, err := h.examineWork(ctx, queues)
	if err != nil {
		return nil, err
	}
	ofWebhooks, err := h.examiner().Webhooks(ctx)
	return worstFirst(ofWork, ofWebhooks), err
}

// worstFirst leaves out what is fine.
func worstFirst(lists ...[]health.Finding) []health.Finding {
	all := slices.Concat(lists...)
	sorted := []health.Finding{}
	for _, level := range []health.Level{health.Problem, health.Warning} {
		for _, f := range all {
			if f.Level == level {
				sorted = append(sorted, f)
			}
		}
	}
	return sorted
}
