package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// A mark says whose file has last listed something. Its key is owned/<kind>/<queue>/<name>, and its value the owner.
// The key <that>/incarnation says which thing of that name it was.
type mark struct{ kind, queue, name string }

const marksDir = "owned/"

func (p Planner) db() *kv.DB { return (*kv.DB)(p.Store) }

func (p Planner) markKey(m mark) string {
	return p.db().Root().Key(marksDir + m.kind + "/" + kv.Escape(cmp.Or(m.queue, "-")) + "/" + kv.Escape(m.name))
}

func (p Planner) readMarks(ctx context.Context, owner string) (marks []mark, _ error) {
	prefix := p.db().Root().Key(marksDir)
	for e, err := range p.db().Reader().Scan(ctx, kv.Prefix(prefix)) {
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

// Own records that an owner's file lists the things of these steps. Call it before applying them, so that none is
// ever stored without its mark.
func (p Planner) Own(ctx context.Context, owner string, steps []Step) error {
	have, err := p.readMarks(ctx, owner)
	if err != nil {
		return err
	}
	marked := map[mark]bool{}
	for _, m := range have {
		marked[m] = true
	}
	var writes []kv.Write
	for _, s := range steps {
		if m := s.mark(); !marked[m] {
			writes = append(writes, kv.Write{Verb: "mark " + s.Kind, Name: s.Name, Ops: []kv.Op{{Key: p.markKey(m), Value: []byte(owner)}}})
		}
	}
	_, err = p.db().Committer().CommitEach(ctx, writes)
	return err
}

// Identify records which incarnation each thing of these steps has. Call it after applying them.
func (p Planner) Identify(ctx context.Context, steps []Step) error {
	var writes []kv.Write
	for _, s := range steps {
		listed, now, err := p.incarnations(ctx, s.mark())
		if err != nil {
			return err
		}
		if now != listed {
			writes = append(writes, kv.Write{Verb: "mark " + s.Kind, Name: s.Name, Ops: []kv.Op{kv.Encode(p.incarnationKey(s.mark()), now, nil)}})
		}
	}
	_, err := p.db().Committer().CommitEach(ctx, writes)
	return err
}

func (p Planner) incarnationKey(m mark) string { return p.markKey(m) + "/incarnation" }

// incarnations returns the one that was last listed, and the one that exists now. Either can be zero. A tenant has that of its queue.
func (p Planner) incarnations(ctx context.Context, m mark) (listed, now int64, _ error) {
	stored, _, err := p.db().Reader().Get(ctx, p.incarnationKey(m))
	if err != nil {
		return 0, 0, err
	}
	listed, _, _ = kv.Decode[int64](stored)
	now, err = p.incarnation(ctx, m)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		err = nil
	}
	return listed, now, err
}

func (p Planner) incarnation(ctx context.Context, m mark) (int64, error) {
	queue := p.Jobs.Queue(m.queue)
	switch m.kind {
	case "schedule":
		info, err := queue.Schedule(m.name).Get(ctx)
		return info.Incarnation, err
	case "calendar":
		info, err := queue.Calendar(m.name).Get(ctx)
		return info.Incarnation, err
	case "webhook":
		info, err := p.Hooks.Webhook(m.name).Get(ctx)
		return info.Incarnation, err
	case "topic":
		info, err := p.Hooks.Topic(m.name).Get(ctx)
		return info.Incarnation, err
	case "queue":
		queue = p.Jobs.Queue(m.name)
	}
	info, err := queue.Get(ctx)
	return info.Incarnation, err
}

func (s *Step) mark() mark { return mark{kind: s.Kind, queue: s.Queue, name: s.Name} }

// Prune returns a step for each thing that the owner's file has listed, and that the given steps do not.
//
// A queue and a topic hold work, so they are not deleted. Queues and tenants only lose their limits, and no retention is shortened.
func (p Planner) Prune(ctx context.Context, owner string, file Manifest, listed []Step) (steps []Step, _ error) {
	marks, err := p.readMarks(ctx, owner)
	if err != nil {
		return nil, err
	}
	kept := map[mark]bool{}
	for _, s := range listed {
		kept[s.mark()] = true
	}
	// A calendar can go only after its schedules.
	for _, kind := range []string{"schedule", "calendar", "webhook", "topic", "tenant", "queue"} {
		for _, m := range marks {
			if m.kind != kind || kept[m] {
				continue
			}
			step, err := p.removal(ctx, owner, m)
			if err != nil {
				return nil, err
			}
			steps = append(steps, step)
		}
	}
	return steps, p.checkCalendarsUnused(ctx, file, steps)
}

// checkCalendarsUnused fails if a calendar that is to be removed would still be named by a schedule.
func (p Planner) checkCalendarsUnused(ctx context.Context, file Manifest, removals []Step) error {
	uses := map[mark]string{} // the calendar of each schedule that the file or a removal changes
	for _, e := range file.schedules {
		uses[mark{kind: "schedule", queue: p.Jobs.Queue(e.spec.Queue).Name(), name: e.spec.Name}] = e.spec.Calendar
	}
	for _, removal := range removals {
		if removal.Action == Disown {
			continue
		}
		if removal.Kind != "calendar" {
			uses[removal.mark()] = ""
			continue
		}
		for s, err := range p.Jobs.Queue(removal.Queue).Schedules(ctx) {
			if err != nil && !errors.Is(err, store.ErrCorrupt) {
				return err
			}
			m := mark{kind: "schedule", queue: removal.Queue, name: s.Name}
			if _, changes := uses[m]; !changes {
				uses[m] = s.Calendar
			}
		}
		for m, calendar := range uses {
			if m.queue == removal.Queue && calendar == removal.Name {
				return fmt.Errorf("nothing was changed, since calendar %q would be pruned, and schedule %q uses it: list it again", calendar, m.name)
			}
		}
	}
	return nil
}

func (p Planner) removal(ctx context.Context, owner string, m mark) (Step, error) {
	listed, now, err := p.incarnations(ctx, m)
	s := Step{Kind: m.kind, Name: m.name, Queue: m.queue}
	switch {
	case m.kind == "topic", listed != 0 && now != 0 && now != listed:
		s.Action = Disown
	case m.kind == "queue", m.kind == "tenant":
		s.Action = Reset
	default:
		s.Action = Delete
	}
	s.do = func(s *Step) error {
		if s.Action != Disown {
			if err := p.remove(ctx, m, now); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		key := p.markKey(m)
		_, err := p.db().Committer().Commit(ctx, kv.Write{
			Verb:   "unmark " + m.kind,
			Name:   m.name,
			Guards: []kv.Guard{kv.ValueIs(key, owner)},
			Ops:    []kv.Op{kv.Delete(key), kv.Delete(p.incarnationKey(m))},
		})
		return err
	}
	return s, err
}

// remove leaves alone what has been deleted, since a reset would bring that back.
func (p Planner) remove(ctx context.Context, m mark, incarnation int64) error {
	queue := p.Jobs.Queue(m.queue)
	switch {
	case m.kind == "schedule":
		return queue.Schedule(m.name).AsSeen(incarnation).Delete(ctx)
	case m.kind == "calendar":
		return queue.Calendar(m.name).AsSeen(incarnation).Delete(ctx)
	case m.kind == "webhook":
		return p.Hooks.Webhook(m.name).AsSeen(incarnation).Delete(ctx)
	case incarnation == 0:
		return nil
	case m.kind == "tenant":
		return wire.PutTenant(ctx, queue.Tenant(m.name), scheduler.TenantConfig{})
	}
	return wire.PutQueue(ctx, p.Jobs.Queue(m.name), scheduler.QueueConfig{})
}
