package service

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/payloads"
)

func (s *Service) addPayloads() {
	handle(s, api.PayloadsStatus, func(ctx context.Context, _ api.Nothing) (api.Payloads, error) {
		status, err := payloads.StatusOf(ctx, s.Store)
		return bind.Out[api.Payloads](status), err
	})
	handle(s, api.PayloadsRewrap, func(ctx context.Context, _ api.Nothing) (api.Count, error) {
		count, err := payloads.Rewrap(ctx, s.Store)
		return api.Count{Count: int64(count)}, err
	})
	act(s, api.PayloadsDetach, s.detachPayloads)
	handle(s, api.TenantsErase, s.eraseTenant)
}

func (s *Service) detachPayloads(ctx context.Context, d api.PayloadsDetachment) error {
	switch {
	case d.Store == d.Keys:
		return check.Refuse("give either Store or Keys")
	case d.Store && !d.Force:
		return hasWork("no payload in the store's blobs could be read again")
	case d.Store:
		return payloads.DetachBlobs(ctx, s.Store)
	case !d.Force:
		return hasWork("nothing that the store has encrypted could be read again")
	}
	return payloads.DestroyKeys(ctx, s.Store)
}

func (s *Service) eraseTenant(ctx context.Context, e api.TenantErasure) (api.Erasure, error) {
	if err := check.Name("Name", e.Name); err != nil {
		return api.Erasure{}, err
	}
	if !e.Force {
		return api.Erasure{}, hasWork(fmt.Sprintf("tenant %q would lose all its jobs, runs, schedules, topics, webhooks, events and logs, and its data key, for good", e.Name))
	}
	done, err := payloads.EraseTenant(ctx, s.Jobs, s.Hooks, e.Name, bind.In[payloads.EraseOptions](e))
	if err != nil {
		return api.Erasure{}, err
	}
	for key, err := range s.keys.List(ctx) {
		if err != nil {
			return api.Erasure{}, err
		}
		if key.Tenant == e.Name {
			done.Unreached = append(done.Unreached, fmt.Sprintf("API key %q can still bring new work: tenure keys revoke %s", key.Name, show.ShellWord(key.Name)))
		}
	}
	return bind.Out[api.Erasure](done), nil
}
