package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// maxFindings is how many the overview shows. The route "doctor" has them all.
const maxFindings = 50

// A checkup is the overview's last examination. It is kept for four times as long as one takes,
// so that open pages never keep etcd busy.
type checkup struct {
	mu       sync.Mutex
	findings []api.Finding
	cost     cost
	expires  time.Time
}

func (s *Service) examiner() health.Examiner {
	return health.Examiner{Store: s.Store, Jobs: s.Jobs, Hooks: s.Hooks}
}

// examineWork leaves out the webhooks, which are sampled.
func (s *Service) examineWork(ctx context.Context, e health.Examiner, queues []scheduler.QueueStatus) ([]api.Finding, error) {
	leaders, err := s.leaders(ctx)
	if err != nil {
		return nil, err
	}
	return e.Work(ctx, queues, leaders)
}

func (s *Service) examineWebhooks(ctx context.Context) (found []api.Finding, _ error) {
	webhooks := 0
	for w, err := range views(s.Hooks.Statuses(ctx, webhook.Filter{}), webhookOf) {
		if err != nil {
			return nil, err
		}
		found = append(found, health.Webhook(w, time.Now())...)
		webhooks++
	}
	return health.OrFine(found, "webhooks", fmt.Sprintf("%d, and none is stalled", webhooks)), nil
}

func (s *Service) recentFindings(ctx context.Context, queues []scheduler.QueueStatus) ([]api.Finding, error) {
	c := &s.checkup
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if began.Before(c.expires) {
		return c.findings, nil
	}
	found, err := s.examineWork(ctx, s.examiner(), queues)
	found = append(s.examiner().Space(ctx), found...)
	if err == nil {
		c.findings = found
		c.cost.add(time.Since(began))
		c.expires = time.Now().Add(c.cost.rest())
	}
	return found, err
}

func (s *Service) doctor(ctx context.Context, q api.DoctorQuery) (_ []api.Finding, err error) {
	e := s.examiner()
	e.ExpectsWork = q.Full
	var ofEtcd []api.Finding
	if q.Full {
		ofEtcd, err = s.etcd().Examine(ctx, e)
	} else {
		ofEtcd = e.Space(ctx)
	}
	if err != nil {
		return nil, err
	}
	queues, err := s.statuses(ctx)
	if err != nil {
		return nil, err
	}
	ofWork, err := s.examineWork(ctx, e, queues)
	if err != nil {
		return nil, err
	}
	ofWebhooks, err := s.examineWebhooks(ctx)
	if q.Full {
		return hideQuotes(ctx, slices.Concat(ofEtcd, ofWork, ofWebhooks)), err
	}
	return hideQuotes(ctx, worstFirst(ofEtcd, ofWork, ofWebhooks)), err
}

// worstFirst leaves out what is fine.
func worstFirst(lists ...[]api.Finding) []api.Finding {
	all := slices.Concat(lists...)
	sorted := []api.Finding{}
	for _, level := range []api.Level{api.Problem, api.Warning} {
		for _, f := range all {
			if f.Level == level {
				sorted = append(sorted, f)
			}
		}
	}
	return sorted
}

// hideQuotes changes the findings that it is given, if they are for a viewer.
func hideQuotes(ctx context.Context, findings []api.Finding) []api.Finding {
	for i, f := range findings {
		if f.Quote != "" && visitOf(ctx).Role == api.ViewerRole {
			findings[i].Finding = strings.ReplaceAll(f.Finding, f.Quote, "…")
		}
	}
	return findings
}
