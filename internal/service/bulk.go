package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

func (s *Service) addActions() {
	handle(s, api.JobsCancelAll, func(ctx context.Context, chosen api.Selection) (api.Count, error) {
		return s.onSelection(ctx, api.JobsCancelAll.Route, chosen, scheduler.QueueRef.CancelAll)
	})
	handle(s, api.JobsRetryAll, func(ctx context.Context, chosen api.Selection) (api.Count, error) {
		return s.onSelection(ctx, api.JobsRetryAll.Route, chosen, scheduler.QueueRef.RetryAll)
	})
	handle(s, api.JobsPurge, s.purge)
	listAll(s, api.ActionsList, func(ctx context.Context, _ api.Paging) ([]api.Action, error) { return s.actions.list(ctx) })
	handle(s, api.ActionsGet, func(ctx context.Context, n api.ActionName) (api.Action, error) { return s.actions.get(ctx, n.ID) })
	act(s, api.ActionsStop, func(ctx context.Context, n api.ActionName) error { return s.actions.stop(ctx, n.ID) })
}

// isNarrow reports whether a selection is precise enough for a delete.
func isNarrow(chosen api.Selection) bool {
	return len(chosen.States)+len(chosen.IDs)+len(chosen.Labels) > 0 || cmp.Or(chosen.Tenant, chosen.Batch, chosen.Cause) != ""
}

func checkPurges(chosen api.Selection) error {
	if !isNarrow(chosen) {
		return check.Refuse("say which jobs to delete, with States, Labels, Tenant, Batch or Cause")
	}
	return nil
}

// checkSelects refuses a selection that could be every job of a queue by mistake.
func checkSelects(chosen api.Selection) error {
	switch {
	case chosen.IDs != nil && len(chosen.IDs) == 0:
		return check.Refuse("IDs is empty: leave it out to select without ids")
	case !isNarrow(chosen) && cmp.Or(chosen.Kind, chosen.Schedule, strings.TrimSpace(chosen.Search)) == "":
		return check.Refuse("say which jobs are meant, with States, Labels, Kind, Schedule, Tenant, Batch, Search or Cause")
	}
	return nil
}

func (s *Service) purge(ctx context.Context, p api.Purge) (api.Count, error) {
	if err := checkPurges(p.Selection); err != nil {
		return api.Count{}, err
	}
	if p.Force {
		return s.onSelection(ctx, api.JobsPurge.Route, p.Selection, scheduler.QueueRef.ForcePurge)
	}
	return s.onSelection(ctx, api.JobsPurge.Route, p.Selection, scheduler.QueueRef.Purge)
}

func (s *Service) onSelection(ctx context.Context, route api.Route, chosen api.Selection, do func(scheduler.QueueRef, context.Context, scheduler.Filter) (int, error)) (api.Count, error) {
	states := field.Find(field.Of(&api.Filter{}), "states")
	for _, state := range chosen.States {
		if !slices.Contains(states.Choices, string(state)) {
			return api.Count{}, check.Invalid(fmt.Errorf("States has %.40q, and must be among %q", state, states.Choices)) //nolint:staticcheck // a field's name
		}
	}
	if err := checkSelects(chosen); err != nil {
		return api.Count{}, err
	}
	queue := s.Jobs.Queue(chosen.Queue)
	return s.actions.do(ctx, route, queue.Name(), chosen.Long, func(ctx context.Context) (int, error) {
		return do(queue, ctx, bind.In[scheduler.Filter](chosen))
	})
}
