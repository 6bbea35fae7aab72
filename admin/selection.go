package admin

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// maxIDs bounds the answer of jobs/ids.
const maxIDs = 250_000

// filterKeys are those by which a read selects jobs.
func filterKeys(more ...string) []string {
	return append([]string{"queue", "state", "kind", "schedule", "tenant", "batch", "search", "cause", "only_workflows"}, more...)
}

func (q query) filter() (scheduler.Filter, error) {
	states, badState := wire.ParseStates(q.Values["state"])
	workflows, badSwitch := choose(q, "only_workflows", "true", "false")
	return scheduler.Filter{
		States:        states,
		Kind:          q.Get("kind"),
		Schedule:      q.Get("schedule"),
		Tenant:        q.Get("tenant"),
		Batch:         q.Get("batch"),
		Search:        q.search,
		Cause:         q.Get("cause"),
		OnlyWorkflows: !workflows.has("false"),
		After:         q.after,
	}, errors.Join(badState, badSwitch)
}

// A selection is the body of a write to many jobs.
type selection struct {
	Queue         string   `json:"queue"`
	States        []string `json:"states"`
	Kind          string   `json:"kind"`
	Schedule      string   `json:"schedule"`
	Tenant        string   `json:"tenant"`
	Batch         string   `json:"batch"`
	Search        string   `json:"search"`
	Cause         string   `json:"cause"`
	OnlyWorkflows bool     `json:"only_workflows"`
	IDs           []string `json:"ids"`
}

// filter refuses a selection that could be every job of a queue by mistake. A delete is held to more, as in the command.
func (s selection) filter(deletes bool) (scheduler.Filter, error) {
	narrow := len(s.States)+len(s.IDs) > 0 || s.Tenant+s.Batch+s.Cause != ""
	states, err := wire.ParseStates(s.States)
	switch {
	case s.IDs != nil && len(s.IDs) == 0:
		err = check.Refuse("ids is empty: leave it out to select without ids")
	case narrow:
	case deletes:
		err = check.Refuse("states is empty, and so are tenant, batch, cause and ids")
	case s.Kind+s.Schedule+strings.TrimSpace(s.Search) == "":
		err = check.Refuse("states is empty, and so are kind, schedule, tenant, batch, search, cause and ids")
	}
	return scheduler.Filter{
		States:        states,
		Kind:          s.Kind,
		Schedule:      s.Schedule,
		Tenant:        s.Tenant,
		Batch:         s.Batch,
		Search:        s.Search,
		Cause:         s.Cause,
		OnlyWorkflows: s.OnlyWorkflows,
		IDs:           s.IDs,
	}, errors.Join(err, check.Name("queue", s.Queue))
}

// jobIDs is the answer of jobs/ids.
type jobIDs struct {
	IDs []string `json:"ids"`
	// Count is how many match, which can be more.
	Count int `json:"count"`
}

// selectionRoutes work on all the jobs that match.
func (h *Handler) selectionRoutes() map[string]route {
	onAll := func(do func(scheduler.QueueRef, context.Context, scheduler.Filter) (int, error)) route {
		return write(func(ctx context.Context, s selection) (wire.Count, error) {
			f, err := s.filter(false)
			if err != nil {
				return wire.Count{}, err
			}
			n, err := do(h.jobs.Queue(s.Queue), ctx, f)
			return wire.Count{Count: int64(n)}, err
		})
	}
	return map[string]route{
		"jobs/retry-all":  onAll(scheduler.QueueRef.RetryAll),
		"jobs/cancel-all": onAll(scheduler.QueueRef.CancelAll),
		"jobs/purge":      write(h.purge),
		"jobs/counts":     read(fromMirror(h, (*scheduler.QueuesMirror).CountByState), filterKeys()...),
		"jobs/ids": read(func(ctx context.Context, q query) (jobIDs, error) {
			ids, err := fromMirror(h, (*scheduler.QueuesMirror).IDs)(ctx, q)
			return jobIDs{IDs: append([]string{}, ids[:min(len(ids), maxIDs)]...), Count: len(ids)}, err
		}, filterKeys()...),
		"jobs/dead-letters": list(func(ctx context.Context, q query) iter.Seq2[wire.DeadLetters, error] {
			groups, err := fromMirror(h, (*scheduler.QueuesMirror).DeadLetters)(ctx, q)
			return each(wire.DeadLettersOf(groups), err)
		}, filterKeys()...),
	}
}

// A purge is the body of jobs/purge.
type purge struct {
	selection
	Force bool `json:"force"`
}

func (h *Handler) purge(ctx context.Context, p purge) (wire.Count, error) {
	f, err := p.filter(true)
	if err != nil {
		return wire.Count{}, err
	}
	do := scheduler.QueueRef.Purge
	if p.Force {
		do = scheduler.QueueRef.ForcePurge
	}
	n, err := do(h.jobs.Queue(p.Queue), ctx, f)
	return wire.Count{Count: int64(n)}, err
}

// fromMirror asks the mirror about the jobs that a query selects.
func fromMirror[T any](h *Handler, ask func(*scheduler.QueuesMirror, context.Context, string, scheduler.Filter) (T, error)) func(context.Context, query) (T, error) {
	return func(ctx context.Context, q query) (answer T, _ error) {
		f, err := q.filter()
		if err != nil {
			return answer, err
		}
		m := h.awaitMirror(ctx)
		if m == nil {
			return answer, errNotRunning
		}
		return ask(m, ctx, q.queue, f)
	}
}
