package audit

import (
	"cmp"
	"context"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/kv"
)

// What the trail keeps. Refusals are counted apart, so that no flood of them can push a change out.
const (
	keepFor      = 90 * 24 * time.Hour
	keepChanges  = 100_000
	keepRefusals = 10_000
)

// List yields the entries that match, newest first.
func (t *Trail) List(ctx context.Context, q api.AuditQuery) iter.Seq2[api.AuditEntry, error] {
	span := kv.Prefix(t.path(""))
	if until := time.Time(q.Until); !until.IsZero() {
		span.Key = t.path(idAt(until))
	}
	if q.After != "" {
		span = span.After(t.path(q.After))
	}
	return func(yield func(api.AuditEntry, error) bool) {
		for found, err := range t.db.Reader().Scan(ctx, span) {
			s, _, corrupt := kv.Decode[stored](found)
			e := bind.Out[api.AuditEntry](s)
			e.ID = path.Base(found.Key)
			switch {
			case err != nil:
				yield(e, err)
				return
			case corrupt != nil:
			case e.Time.Before(time.Time(q.Since)):
				return
			case matches(q, e) && !yield(e, nil):
				return
			}
		}
	}
}

func matches(q api.AuditQuery, e api.AuditEntry) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	isOperation := is(q.Operation, e.Operation) || strings.HasPrefix(e.Operation, q.Operation+"/")
	isQueue := is(q.Queue, e.Queue) || strings.HasPrefix(e.Operation, "queues/") && q.Queue == e.Record
	return isOperation && isQueue && is(q.Actor, e.Actor) && is(q.Record, e.Record) && is(q.Outcome, e.Outcome)
}

// Trim deletes the entries that are too old, or too many, and the last acts that are older than all that stay.
func (t *Trail) Trim(ctx context.Context) error {
	oldest := time.Now().Add(-keepFor)
	changes := 0
	refusals := 0
	err := t.deleteWhere(ctx, t.path(""), func(s stored) bool {
		if s.Outcome == Refused || s.Outcome == Failed && s.Count == 0 {
			refusals++
			return refusals > keepRefusals || s.Time.Before(oldest)
		}
		changes++
		if changes == keepChanges && s.Time.After(oldest) {
			oldest = s.Time
		}
		return s.Time.Before(oldest)
	})
	return cmp.Or(err, t.deleteWhere(ctx, t.db.Root().Key("acted/"), func(s stored) bool { return s.Time.Before(oldest) }))
}

func (t *Trail) deleteWhere(ctx context.Context, prefix string, goes func(stored) bool) error {
	for page, err := range t.db.Reader().Pages(ctx, kv.Prefix(prefix)) {
		var deletes []kv.Write
		for _, e := range page.Entries {
			if s, _, _ := kv.Decode[stored](e); goes(s) { // a corrupt one is old
				deletes = append(deletes, kv.Write{Verb: "trim the audit trail", Ops: []kv.Op{kv.Delete(e.Key)}})
			}
		}
		if err == nil {
			_, err = t.db.Committer().CommitEach(ctx, deletes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
