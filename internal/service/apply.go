package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/manifest"
)

// A step is what an apply does about one entry.
type step struct {
	api.AppliedStep
	do func(*step) error
}

func (s *Service) apply(ctx context.Context, file api.Manifest) (applied api.Applied, _ error) {
	if file.Prune && file.Owner == "" {
		return applied, check.Refuse("Prune needs an Owner, so that it removes only what this file has listed")
	}
	m, err := manifest.Parse(cmp.Or(file.File, "the file"), file.Text)
	if err := errors.Join(check.Invalid(err), check.OptionalName("Owner", file.Owner)); err != nil {
		return applied, err
	}
	listed, err := s.plan(ctx, m)
	if err != nil {
		return applied, err
	}
	applied.Warnings.Warnings, err = s.slips(ctx, m)
	if err == nil && file.Strict && len(applied.Warnings.Warnings) > 0 {
		return applied, withApplied(check.Refuse("nothing was changed, since Strict allows no warning"), applied)
	}
	owned := listed[:len(listed)-len(m.Portal)] // the portal is nobody's, and is never pruned
	var removals []step
	if err == nil && file.Prune {
		removals, err = s.prune(ctx, file.Owner, m, owned)
	}
	if err == nil && file.Owner != "" && !file.DryRun {
		err = s.own(ctx, file.Owner, owned)
	}
	if err != nil {
		return applied, err
	}
	applied.Steps = []api.AppliedStep{}
	for _, one := range slices.Concat(listed, removals) {
		if !file.DryRun && one.Action != api.Unchanged {
			err = one.do(&one)
		}
		if err == nil || one.Secret != "" { // it may have been stored
			applied.Steps = append(applied.Steps, one.AppliedStep)
		}
		if err != nil {
			return applied, withApplied(fmt.Errorf("%w\nthe rest was not applied; it is safe to apply the file again", err), applied)
		}
	}
	if file.Owner == "" || file.DryRun {
		return applied, nil
	}
	return applied, withApplied(s.identify(ctx, owned), applied)
}

// withApplied has a failure say what was done, since that may include generated secrets.
func withApplied(err error, applied api.Applied) error {
	if err == nil {
		return nil
	}
	failure := api.ErrorOf(err)
	failure.Applied = &applied
	return failure
}

// plan returns a step for each entry, and changes nothing. Webhooks come before schedules, so that the first tick's event has
// somewhere to go.
func (s *Service) plan(ctx context.Context, m manifest.Manifest) ([]step, error) {
	all := &plan{path: m.Path}
	planEach(ctx, all, m.Queues, s.planQueue)
	planEach(ctx, all, m.Tenants, s.planTenant)
	planEach(ctx, all, m.Topics, s.planTopic)
	planEach(ctx, all, m.Webhooks, s.planWebhook)
	planEach(ctx, all, m.Calendars, s.planCalendar)
	planEach(ctx, all, m.Schedules, func(ctx context.Context, e manifest.Entry[api.ScheduleSpec]) (step, error) {
		if err := s.checkCalendar(ctx, m, e.Spec); err != nil {
			return step{}, err
		}
		return s.planSchedule(ctx, e.Spec)
	})
	planEach(ctx, all, m.Portal, s.planPortal)
	return all.steps, all.err
}

// A plan collects steps, and the errors of all the entries that have one.
type plan struct {
	path    string
	steps   []step
	err     error
	stopped bool // etcd is away, so every further entry would fail too
}

func planEach[T any](ctx context.Context, all *plan, entries []manifest.Entry[T], planOne func(context.Context, manifest.Entry[T]) (step, error)) {
	for _, e := range entries {
		if all.stopped {
			return
		}
		one, err := planOne(ctx, e)
		all.steps = append(all.steps, one)
		if err != nil {
			failure := field.Rename(err, reflect.TypeFor[T](), "")
			all.err = errors.Join(all.err, fmt.Errorf("%s:%d: %w", all.path, e.Line, failure))
			all.stopped = failure.Code == api.Unavailable
		}
	}
}
