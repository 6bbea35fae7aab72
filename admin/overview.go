package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/wire"
)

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
	began := time.Now()
	queues, err := h.queues(ctx)
	h.outage.noteRead(began, err)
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
	if h.outage.isJustOver() {
		findings = whileLeadersReturn(findings)
	}
	o := overview{
		Queues:       wire.QueuesOf(queues),
		Webhooks:     h.history.webhooks,
		Jobs:         append([]jobSample{}, h.history.jobs...),
		Lag:          append([]lagSample{}, h.history.lag...),
		Findings:     findings[:min(len(findings), maxFindings)],
		FindingCount: len(findings),
	}
	o.Webhooks.Troubled = append([]wire.Webhook{}, o.Webhooks.Troubled...)
	o.Webhooks.Stale = time.Since(o.Webhooks.SampledAt) > 3*sampleEvery+2*h.history.webhookCost.rest()
	return o, nil
}

// whileLeadersReturn puts one calm finding in the place of those that only say that a leader or a worker is missing.
func whileLeadersReturn(findings []health.Finding) []health.Finding {
	all := len(findings)
	findings = slices.DeleteFunc(findings, func(f health.Finding) bool { return f.Absent })
	if len(findings) == all {
		return findings
	}
	return append(findings, health.Finding{
		Level:   health.Warning,
		Subject: "etcd",
		Finding: "it has only just answered again, and some leaders and workers are still to return",
		Remedy:  "wait a few seconds",
	})
}
