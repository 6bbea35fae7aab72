package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/manifest"
	"github.com/tenure/tenure/store"
)

// A mark says whose file has last listed something. Its key is owned/<kind>/<queue>/<name>, and its value the owner.
// The key <that>/incarnation says which thing of that name it was.
type mark struct{ kind, queue, name string }

const marksDir = "owned/"

func (s *Service) markKey(m mark) string {
	return s.db.Root().Key(marksDir + m.kind + "/" + kv.Escape(cmp.Or(m.queue, "-")) + "/" + kv.Escape(m.name))
}

func (s *Service) readMarks(ctx context.Context, owner string) (marks []mark, _ error) {
	prefix := s.db.Root().Key(marksDir)
	for e, err := range s.db.Reader().Scan(ctx, kv.Prefix(prefix)) {
		if err != nil {
			return nil, err
		}
		part := strings.Split(strings.TrimPrefix(e.Key, prefix), "/")
		if len(part) != 3 || string(e.Value) != owner {
			continue
		}
		m := mark{kind: part[0]}
		m.name, _ = kv.Unescape(part[2])
		if slices.Contains([]string{"schedule", "calendar", "tenant"}, m.kind) {
			m.queue, _ = kv.Unescape(part[1])
		}
		marks = append(marks, m)
	}
	return marks, nil
}

// own records that an owner's file lists the things of these steps. Call it before applying them, so that none is
// ever stored without its mark.
func (s *Service) own(ctx context.Context, owner string, steps []step) error {
	have, err := s.readMarks(ctx, owner)
	if err != nil {
		return err
	}
	marked := map[mark]bool{}
	for _, m := range have {
		marked[m] = true
	}
	var writes []kv.Write
	for _, one := range steps {
		if m := one.mark(); !marked[m] {
			writes = append(writes, kv.Write{Verb: "mark " + one.Kind, Name: one.Name, Ops: []kv.Op{{Key: s.markKey(m), Value: []byte(owner)}}})
		}
	}
	_, err = s.db.Committer().CommitEach(ctx, writes)
	return err
}

// identify records which incarnation each thing of these steps has. Call it after applying them.
func (s *Service) identify(ctx context.Context, steps []step) error {
	var writes []kv.Write
	for _, one := range steps {
		listed, now, err := s.incarnations(ctx, one.mark())
		if err != nil {
			return err
		}
		if now != listed {
			writes = append(writes, kv.Write{Verb: "mark " + one.Kind, Name: one.Name, Ops: []kv.Op{kv.Encode(s.incarnationKey(one.mark()), now, nil)}})
		}
	}
	_, err := s.db.Committer().CommitEach(ctx, writes)
	return err
}

func (s *Service) incarnationKey(m mark) string { return s.markKey(m) + "/incarnation" }

// incarnations returns the one that was last listed, and the one that exists now. Either can be zero. A tenant has that of its queue.
func (s *Service) incarnations(ctx context.Context, m mark) (listed, now int64, _ error) {
	stored, _, err := s.db.Reader().Get(ctx, s.incarnationKey(m))
	if err != nil {
		return 0, 0, err
	}
	listed, _, _ = kv.Decode[int64](stored)
	now, err = s.incarnation(ctx, m)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		err = nil
	}
	return listed, now, err
}

func (s *Service) incarnation(ctx context.Context, m mark) (int64, error) {
	queue := s.Jobs.Queue(m.queue)
	switch m.kind {
	case "schedule":
		info, err := queue.Schedule(m.name).Get(ctx)
		return info.Incarnation, err
	case "calendar":
		info, err := queue.Calendar(m.name).Get(ctx)
		return info.Incarnation, err
	case "webhook":
		info, err := s.Hooks.Webhook(m.name).Get(ctx)
		return info.Incarnation, err
	case "topic":
		info, err := s.Hooks.Topic(m.name).Get(ctx)
		return info.Incarnation, err
	case "queue":
		queue = s.Jobs.Queue(m.name)
	}
	info, err := queue.Get(ctx)
	return info.Incarnation, err
}

func (one *step) mark() mark { return mark{kind: one.Kind, queue: one.Queue, name: one.Name} }

// prune returns a step for each thing that the owner's file has listed, and that the given steps do not.
//
// A queue and a topic hold work, so they are not deleted. Queues and tenants only lose their limits, and no retention is shortened.
func (s *Service) prune(ctx context.Context, owner string, file manifest.Manifest, listed []step) (steps []step, _ error) {
	marks, err := s.readMarks(ctx, owner)
	if err != nil {
		return nil, err
	}
	kept := map[mark]bool{}
	for _, one := range listed {
		kept[one.mark()] = true
	}
	// A calendar can go only after its schedules.
	for _, kind := range []string{"schedule", "calendar", "webhook", "topic", "tenant", "queue"} {
		for _, m := range marks {
			if m.kind != kind || kept[m] {
				continue
			}
			removal, err := s.removal(ctx, owner, m)
			if err != nil {
				return nil, err
			}
			steps = append(steps, removal)
		}
	}
	return steps, s.checkCalendarsUnused(ctx, file, steps)
}

// checkCalendarsUnused fails if a calendar that is to be removed would still be named by a schedule.
func (s *Service) checkCalendarsUnused(ctx context.Context, file manifest.Manifest, removals []step) error {
	uses := map[mark]string{} // the calendar of each schedule that the file or a removal changes
	for _, e := range file.Schedules {
		uses[mark{kind: "schedule", queue: s.Jobs.Queue(e.Spec.Queue).Name(), name: e.Spec.Name}] = e.Spec.Calendar
	}
	for _, removal := range removals {
		if removal.Action == api.Disown {
			continue
		}
		if removal.Kind != "calendar" {
			uses[removal.mark()] = ""
			continue
		}
		for schedule, err := range s.Jobs.Queue(removal.Queue).Schedules(ctx) {
			if err != nil && !errors.Is(err, store.ErrCorrupt) {
				return err
			}
			m := mark{kind: "schedule", queue: removal.Queue, name: schedule.Name}
			if _, changes := uses[m]; !changes {
				uses[m] = schedule.Calendar
			}
		}
		for m, calendar := range uses {
			if m.queue == removal.Queue && calendar == removal.Name {
				return &api.Error{Code: api.InUse, Message: fmt.Sprintf("nothing was changed, since calendar %q would be pruned, and schedule %q uses it: list it again", calendar, m.name)}
			}
		}
	}
	return nil
}

func (s *Service) removal(ctx context.Context, owner string, m mark) (step, error) {
	listed, now, err := s.incarnations(ctx, m)
	one := step{AppliedStep: api.AppliedStep{Kind: m.kind, Name: m.name, Queue: m.queue}}
	switch {
	case m.kind == "topic", listed != 0 && now != 0 && now != listed:
		one.Action = api.Disown
	case m.kind == "queue", m.kind == "tenant":
		one.Action = api.Reset
	default:
		one.Action = api.Delete
	}
	one.do = func(one *step) error {
		if one.Action != api.Disown {
			if err := s.remove(ctx, m, now); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		key := s.markKey(m)
		_, err := s.db.Committer().Commit(ctx, kv.Write{
			Verb:   "unmark " + m.kind,
			Name:   m.name,
			Guards: []kv.Guard{kv.ValueIs(key, owner)},
			Ops:    []kv.Op{kv.Delete(key), kv.Delete(s.incarnationKey(m))},
		})
		return err
	}
	return one, err
}

// remove leaves alone what has been deleted, since a reset would bring that back.
func (s *Service) remove(ctx context.Context, m mark, incarnation int64) error {
	queue := s.Jobs.Queue(m.queue)
	switch {
	case m.kind == "schedule":
		return queue.Schedule(m.name).AsSeen(incarnation).Delete(ctx)
	case m.kind == "calendar":
		return queue.Calendar(m.name).AsSeen(incarnation).Delete(ctx)
	case m.kind == "webhook":
		return s.Hooks.Webhook(m.name).AsSeen(incarnation).Delete(ctx)
	case incarnation == 0:
		return nil
	case m.kind == "tenant":
		return s.putTenant(ctx, api.TenantSpec{Queue: m.queue, Name: m.name})
	}
	return s.putQueue(ctx, api.QueueSpec{Name: m.name}, nil)
}
