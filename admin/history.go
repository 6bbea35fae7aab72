package admin

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

const (
	sampleEvery = 2 * time.Second
	maxSamples  = 900
	maxTroubled = 10
)

// history is what the overview draws. A sample that cannot be taken leaves a gap.
type history struct {
	mu       sync.Mutex
	jobs     []jobSample
	lag      []lagSample
	webhooks webhookSummary
	findings []health.Finding // about the webhooks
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

// repeat spends at most a fifth of its time sampling, however much there is.
func repeat(ctx context.Context, sample func(context.Context) error) error {
	for {
		began := time.Now()
		err := sample(ctx)
		pause := max(sampleEvery, 4*time.Since(began))
		switch {
		case errors.Is(err, store.ErrClosed) && ctx.Err() == nil:
			return err
		case err != nil:
			pause = sampleEvery
		}
		if !backoff.Sleep(ctx, pause) {
			return nil
		}
	}
}

func record[T any](samples []T, sample T) []T {
	return append(samples[max(len(samples)+1-maxSamples, 0):], sample)
}

func (h *Handler) jobSampler(mirror *scheduler.QueuesMirror) func(context.Context) error {
	before := mirror.Outcomes()
	since := time.Now()
	return func(ctx context.Context) error {
		totals, err := mirror.Totals(ctx)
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
	var sum webhookSummary
	var findings []health.Finding
	for w, err := range wire.Map(h.hooks.Statuses(ctx, webhook.Filter{}), wire.WebhookOf) {
		if err != nil {
			return err
		}
		sum.Count++
		sum.Lag += w.Status.Lag
		findings = append(findings, health.Webhook(w, time.Now())...)
		if w.Status.State != wire.WebhookActive && w.Status.State != wire.WebhookPaused {
			sum.Trouble++
			if len(sum.Troubled) < maxTroubled {
				sum.Troubled = append(sum.Troubled, w)
			}
		}
	}
	h.history.mu.Lock()
	defer h.history.mu.Unlock()
	h.history.findings = findings
	h.history.webhooks = sum
	h.history.lag = record(h.history.lag, lagSample{Time: time.Now().UTC(), Lag: sum.Lag})
	return nil
}

type overview struct {
	Queues   []wire.Queue   `json:"queues"`
	Webhooks webhookSummary `json:"webhooks"`
	Jobs     []jobSample    `json:"job_samples"`
	Lag      []lagSample    `json:"lag_samples"`
	// Findings is the worst of them, and FindingCount how many there are.
	Findings     []health.Finding `json:"findings"`
	FindingCount int              `json:"finding_count"`
}

func (h *Handler) overview(ctx context.Context, _ query) (overview, error) {
	queues, err := h.queues(ctx)
	if err != nil {
		return overview{}, err
	}
	findings, err := h.recentFindings(ctx, queues)
	if err != nil {
		return overview{}, err
	}
	h.history.mu.Lock()
	defer h.history.mu.Unlock()
	findings = worstFirst(findings, h.history.findings)
	o := overview{
		Queues:       wire.QueuesOf(queues),
		Webhooks:     h.history.webhooks,
		Jobs:         append([]jobSample{}, h.history.jobs...),
		Lag:          append([]lagSample{}, h.history.lag...),
		Findings:     findings[:min(len(findings), maxFindings)],
		FindingCount: len(findings),
	}
	o.Webhooks.Troubled = append([]wire.Webhook{}, o.Webhooks.Troubled...)
	return o, nil
}
