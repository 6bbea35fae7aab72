package archiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/history"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/jobs/engine"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// ErrOwed is exported and described by package archive.
var ErrOwed = errors.New("the archive may have work that is owed")

// Detach has a store go on without its archive. Unless it is forced, it first makes sure that nothing which is owed has left etcd.
func Detach(ctx context.Context, db *kv.DB, force bool) error {
	if state, err := history.ReadState(ctx, db); !force && (err != nil || state.ID == "") {
		return err
	}
	if !force {
		if err := checkOwesNothing(ctx, db); err != nil {
			return err
		}
	}
	return kv.RetryOnConflict(ctx, func() error {
		was, err := history.ReadState(ctx, db)
		if was.ID == "" && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
		state := history.State{Detached: cmp.Or(was.ID, "unknown"), OwedNothing: !force, At: was.At, Revision: was.Revision}
		_, err = db.Committer().Commit(ctx, state.Put(db.Root()))
		return err
	})
}

func checkOwesNothing(ctx context.Context, db *kv.DB) error {
	if err := checkDeadLetters(ctx, db); err != nil {
		return err
	}
	named, err := payload.Of(db).CountNamed(ctx, payload.InArchive)
	if err != nil {
		return err
	}
	if named > 0 {
		return fmt.Errorf("%w: %d large payloads of jobs, schedules or events that are in etcd are nowhere else, so purge or delete those", ErrOwed, named)
	}
	for h, err := range hooks.ScanHooks(ctx, db.Reader(), db.Root(), "", "", "") {
		if errors.Is(err, kv.ErrCorrupt) {
			continue
		}
		if err == nil {
			err = checkWebhook(ctx, db, &h)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDeadLetters fails if the archive has one that etcd does not.
func checkDeadLetters(ctx context.Context, db *kv.DB) error {
	inEtcd := 0
	query := history.CountQuery{Filter: history.Filter{States: []string{string(jobs.Failed)}}}
	groups, err := engine.Engine{DB: db}.CountWith(ctx, query, func(overlap *jobs.Overlap) error {
		inEtcd = 0
		for e, err := range db.Reader().Scan(ctx, jobs.AllQueuesSpan(db.Root())) {
			if err != nil {
				return err
			}
			var j jobs.Job
			queue, kind, id := jobs.ParseAnyKey(db.Root(), e.Key)
			if kind == jobs.JobKey && j.Decode(id, e) == nil && overlap.Has(queue, &j) && j.State == jobs.Failed && !j.Trimmed {
				inEtcd++
			}
		}
		return nil
	})
	if errors.Is(err, history.ErrUnreadable) {
		return fmt.Errorf("%w, and %s", ErrOwed, err.Error())
	}
	archived := 0
	for _, g := range groups {
		archived += g.Count
	}
	if err == nil && archived > inEtcd {
		return fmt.Errorf("%w: %d dead letters are nowhere else, so retry or purge them", ErrOwed, archived-inEtcd)
	}
	return err
}

// checkWebhook fails if it needs an event that has left etcd.
func checkWebhook(ctx context.Context, db *kv.DB, h *hooks.Hook) error {
	topics, err := hooks.ReadTopics(ctx, db.Reader(), db.Root(), h.Topic)
	if err != nil || topics[0].First > topics[0].Trimmed {
		return err
	}
	topic := topics[0]
	webhook := hooks.NewWebhook(db.Root(), h.Name)
	cursor, _, unread := webhook.ReadCursor(ctx, db.Reader())
	owed, err := webhook.ReadFirstOwed(ctx, db.Reader(), h, topic.First-1)
	if err := cmp.Or(unread, err); err != nil {
		return err
	}
	if cursor.Floor() < topic.Trimmed || owed != 0 && owed <= topic.Trimmed {
		return fmt.Errorf("%w: webhook %q needs events that are nowhere else, so let it catch up, or delete it", ErrOwed, h.Name)
	}
	return nil
}
