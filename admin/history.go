package admin

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

const (
	sampleEvery = 2 * time.Second
	maxSamples  = 900
	maxTroubled = 10
)

// history is what the overview draws. A sample that cannot be taken leaves a gap.
type history struct {
	mu          sync.Mutex
	jobs        []jobSample
	lag         []lagSample
	webhooks    webhookSummary
	findings    []health.Finding // about the webhooks
	states      []sampledWebhook
	webhookCost cost
}

type sampledWebhook struct {
	name  string
	state wire.WebhookState
}

type jobSample struct {
	Time      time.Time `json:"time"`
	Scheduled int       `json:"scheduled"`
	Ready     int       `json:"ready"`
	Running   int       `json:"running"`
	// These two are for each second.
	Succeeded float64 `json:"succeeded"`
	Failed    float64 `json:"failed"`
}

type lagSample struct {
	Time time.Time `json:"time"`
	Lag  int64     `json:"lag"`
}

type webhookSummary struct {
	Count int   `json:"count"`
	Lag   int64 `json:"lag"`
	// Trouble is how many are neither active nor paused, and Troubled the first few.
	Trouble  int            `json:"trouble"`
	Troubled []wire.Webhook `json:"troubled"`
	// Stale says that these figures, and the findings about webhooks, should have been sampled again by now.
	SampledAt time.Time `json:"sampled_at,omitzero"`
	Stale     bool      `json:"stale"`
}

// Run keeps an index of every queue's jobs in memory, so that pages need not read
// them all, and samples the figures that the overview draws, until ctx ends. Without
// it, all but the routes that list or count jobs work. It sits out outages of etcd,
// and fails early only if the store is closed.
func (h *Handler) Run(ctx context.Context) error {
	tasks, ctx := errgroup.WithContext(ctx)
	mirror := h.jobs.MirrorQueues()
	if !h.mirror.CompareAndSwap(nil, mirror) {
		return check.Refuse("the admin handler is already running")
	}
	defer h.mirror.Store(nil)
	h.once.Do(func() { close(h.started) })
	tasks.Go(func() error {
		_ = mirror.Run(ctx) // its methods report the error
		return nil
	})
	tasks.Go(func() error { return repeat(ctx, h.jobSampler(mirror)) })
	tasks.Go(func() error { return repeat(ctx, h.sampleWebhooks) })
	return tasks.Wait()
}

func record[T any](samples []T, sample T) []T {
	return append(samples[max(len(samples)+1-maxSamples, 0):], sample)
}

func (h *Handler) jobSampler(mirror *scheduler.QueuesMirror) func(context.Context) error {
	before := mirror.Outcomes()
	since := time.Now()
	return func(ctx context.Context) error {
		began := time.Now()
		totals, err := mirror.Totals(ctx)
		h.outage.noteRead(began, err)
		if err != nil {
			return err
		}
		outcomes := mirror.Outcomes()
		rate := func(state scheduler.State) float64 {
			return float64(outcomes[state]-before[state]) / time.Since(since).Seconds()
		}
		s := jobSample{
			Time:      time.Now().UTC(),
			Scheduled: totals[scheduler.Scheduled],
			Ready:     totals[scheduler.Ready],
			Running:   totals[scheduler.Running],
			Succeeded: rate(scheduler.Succeeded),
			Failed:    rate(scheduler.Failed),
		}
		before = outcomes
		since = time.Now()
		h.history.mu.Lock()
		defer h.history.mu.Unlock()
		h.history.jobs = record(h.history.jobs, s)
		return nil
	}
}

func (h *Handler) sampleWebhooks(ctx context.Context) error {
	began := time.Now()
	var sum webhookSummary
	var states []sampledWebhook
	var findings []health.Finding
	for w, err := range wireWebhooks(h.hooks.Statuses(ctx, webhook.Filter{})) {
		if err != nil {
			return err
		}
		sum.Count++
		sum.Lag += w.Status.Lag
		findings = append(findings, health.Webhook(w, time.Now())...)
		states = append(states, sampledWebhook{name: w.Name, state: w.Status.State})
		if !w.Status.State.IsHealthy() {
			sum.Trouble++
			if len(sum.Troubled) < maxTroubled {
				sum.Troubled = append(sum.Troubled, w)
			}
		}
	}
	h.history.mu.Lock()
	defer h.history.mu.Unlock()
	h.history.findings = findings
	sum.SampledAt = time.Now().UTC()
	h.history.webhooks = sum
	h.history.states = states
	h.history.webhookCost.add(time.Since(began))
	h.history.lag = record(h.history.lag, lagSample{Time: time.Now().UTC(), Lag: sum.Lag})
	return nil
}

// webhookStates is every webhook as the last sample found it. The caller must not change it.
func (h *history) webhookStates() []sampledWebhook {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.states
}
