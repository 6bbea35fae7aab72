package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A mark says whose file has last listed something. Its key is owned/<kind>/<queue>/<name>, and its value the owner.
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

func (s *Step) mark() mark { return mark{kind: s.Kind, queue: s.Queue, name: s.Name} }

// Prune returns a step for each thing that the owner's file has listed, and that the given steps do not.
//
// A queue and a topic hold work, so they are not deleted. They, and tenants, only lose their settings.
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
			if m.kind == kind && !kept[m] {
				steps = append(steps, p.removal(ctx, owner, m))
			}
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

func (p Planner) removal(ctx context.Context, owner string, m mark) Step {
	s := Step{Kind: m.kind, Name: m.name, Queue: m.queue, Action: Reset}
	if m.kind == "schedule" || m.kind == "calendar" || m.kind == "webhook" {
		s.Action = Delete
	}
	s.do = func(*Step) error {
		if err := p.remove(ctx, m); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		key := p.markKey(m)
		_, err := p.db().Committer().Commit(ctx, kv.Write{Verb: "unmark " + m.kind, Name: m.name, Guards: []kv.Guard{kv.ValueIs(key, owner)}, Ops: []kv.Op{kv.Delete(key)}})
		return err
	}
	return s
}

// remove reads before it resets, since that would bring back something that has been deleted.
func (p Planner) remove(ctx context.Context, m mark) error {
	queue := p.Jobs.Queue(m.queue)
	switch m.kind {
	case "schedule":
		return queue.Schedule(m.name).Delete(ctx)
	case "calendar":
		return queue.Calendar(m.name).Delete(ctx)
	case "webhook":
		return p.Hooks.Webhook(m.name).Delete(ctx)
	case "topic":
		if _, err := p.Hooks.Topic(m.name).Get(ctx); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return p.Hooks.Topic(m.name).Configure(ctx, webhook.TopicConfig{})
	case "queue":
		queue = p.Jobs.Queue(m.name)
	}
	if _, err := queue.Get(ctx); errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if m.kind == "tenant" {
		return queue.Tenant(m.name).Configure(ctx, scheduler.TenantConfig{})
	}
	return queue.Configure(ctx, scheduler.QueueConfig{})
}
