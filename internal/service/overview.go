package service

import (
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/scheduler"
)

func (s *Service) overview(ctx context.Context, _ api.Nothing) (api.Summary, error) {
	m, err := s.index(ctx)
	if err != nil {
		return api.Summary{}, err
	}
	began := time.Now()
	queues, err := m.Statuses(ctx)
	s.outage.noteRead(began, err)
	if err != nil {
		return api.Summary{}, err
	}
	findings, err := s.recentFindings(ctx, queues)
	if err != nil {
		return api.Summary{}, err
	}
	summary, findings := s.summarize(queues, findings)
	hideQuotes(ctx, findings)
	if !visitOf(ctx).IsWhole() {
		return confineSummary(ctx, summary, findings)
	}
	return summary, nil
}

// summarize also returns all the findings, with those about webhooks.
func (s *Service) summarize(queues []scheduler.QueueStatus, findings []api.Finding) (api.Summary, []api.Finding) {
	s.recent.mu.Lock()
	defer s.recent.mu.Unlock()
	findings = worstFirst(findings, s.recent.findings)
	if s.outage.isJustOver() {
		findings = whileLeadersReturn(findings)
	}
	o := api.Summary{
		Queues:       queuesOf(queues),
		Webhooks:     s.recent.webhooks,
		Jobs:         append([]api.JobSample{}, s.recent.jobs...),
		Lag:          append([]api.LagSample{}, s.recent.lag...),
		Findings:     findings[:min(len(findings), maxFindings)],
		FindingCount: len(findings),
	}
	o.Webhooks.Troubled = append([]api.Webhook{}, o.Webhooks.Troubled...)
	o.Webhooks.Stale = time.Since(o.Webhooks.SampledAt) > 3*sampleEvery+2*s.recent.webhookCost.rest()
	return o, findings
}

// whileLeadersReturn puts one calm finding in the place of those that only say that a leader or a worker is missing.
func whileLeadersReturn(findings []api.Finding) []api.Finding {
	all := len(findings)
	findings = slices.DeleteFunc(findings, func(f api.Finding) bool { return f.Absent })
	if len(findings) == all {
		return findings
	}
	return append(findings, api.Finding{
		Level:   api.Warning,
		Subject: "etcd",
		Finding: "it has only just answered again, and some leaders and workers are still to return",
		Remedy:  "wait a few seconds",
	})
}
