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
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// keep is what the trail keeps. Refusals are counted apart, and each actor has a share, so that nobody's flood pushes out another's changes.
type keep struct {
	age                           time.Duration
	changes, ofOneActor, refusals int
}

var defaultKeep = keep{age: 90 * 24 * time.Hour, changes: 100_000, ofOneActor: 20_000, refusals: 10_000}

// trimAfter is how many entries a process writes before it trims, if that is sooner than its usual time.
const trimAfter = 10_000

// HasGrown reports whether it is time for [Trail.Trim].
func (t *Trail) HasGrown() bool { return t.written.Load() >= trimAfter }

// List yields the entries that match, newest first.
func (t *Trail) List(ctx context.Context, q api.AuditQuery) iter.Seq2[api.AuditEntry, error] {
	var from string
	if until := time.Time(q.Until); !until.IsZero() {
		from = idAt(until)
	}
	if q.After != "" {
		from = max(from, q.After+"!")
	}
	return func(yield func(api.AuditEntry, error) bool) {
		for found, err := range t.scan(ctx, from, q.SkipArchive) {
			s, _, corrupt := kv.Decode[stored](kv.Entry{Value: found.Value, Created: 1})
			e := bind.Out[api.AuditEntry](s)
			e.ID = found.ID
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

// scan yields the entries from an id on, wherever they are.
func (t *Trail) scan(ctx context.Context, from string, skipArchive bool) iter.Seq2[history.AuditEntry, error] {
	span := kv.Prefix(t.path(""))
	span.Key = t.path(from)
	live := seq.Map(t.db.Reader().Scan(ctx, span), func(e kv.Entry) history.AuditEntry { return history.AuditEntry{ID: path.Base(e.Key), Value: e.Value} })
	archive, err := history.Find(ctx, t.db)
	if err != nil {
		return seq.Of[history.AuditEntry](nil, err)
	}
	if archive == nil || skipArchive {
		return live
	}
	between := func(after, upTo *history.AuditEntry) iter.Seq2[history.AuditEntry, error] {
		query := history.AuditQuery{From: from}
		if after != nil {
			query.From = after.ID + "!"
		}
		if upTo != nil {
			query.To = upTo.ID
		}
		return archive.Audit(ctx, query)
	}
	return history.Merge(live, between, func(a, b history.AuditEntry) int { return cmp.Compare(a.ID, b.ID) })
}

func matches(q api.AuditQuery, e api.AuditEntry) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	isOperation := is(q.Operation, e.Operation) || strings.HasPrefix(e.Operation, q.Operation+"/")
	isQueue := is(q.Queue, e.Queue) || strings.HasPrefix(e.Operation, "queues/") && q.Queue == e.Record
	return isOperation && isQueue && is(q.Actor, e.Actor) && is(q.Record, e.Record) && is(q.Outcome, e.Outcome)
}

// Trim deletes the entries that are too old, or too many, and the last acts whose entries have gone. With an archive, a
// change stays until that has it.
func (t *Trail) Trim(ctx context.Context) error {
	t.written.Store(0)
	oldest := time.Now().Add(-t.keep.age)
	changes := 0
	refusals := 0
	changesOf := map[string]int{}
	oldestKept := map[string]time.Time{}
	archive, err := history.ReadState(ctx, t.db)
	if err != nil {
		return err
	}
	err = t.deleteWhere(ctx, t.path(""), func(s stored, revision int64) bool {
		isArchived := archive.ID == "" || revision <= archive.Position
		isRefusal := s.Outcome == Refused || s.Outcome == Failed && s.Count == 0
		switch {
		case s.Time.Before(oldest):
			return isArchived
		case isRefusal:
			refusals++
			return refusals > t.keep.refusals
		case changes == t.keep.changes || changesOf[s.Actor] == t.keep.ofOneActor:
			return isArchived
		}
		changes++
		changesOf[s.Actor]++
		oldestKept[s.Actor] = s.Time
		return false
	})
	if err != nil {
		return err
	}
	recent := time.Now().Add(-time.Hour) // an actor's first act may have come after the entries were read
	return t.deleteWhere(ctx, t.db.Root().Key("acted/"), func(s stored, _ int64) bool { return s.Time.Before(cmp.Or(oldestKept[s.Actor], recent)) })
}

func (t *Trail) deleteWhere(ctx context.Context, prefix string, goes func(s stored, revision int64) bool) error {
	for page, err := range t.db.Reader().Pages(ctx, kv.Prefix(prefix)) {
		var deletes []kv.Write
		for _, e := range page.Entries {
			if s, _, _ := kv.Decode[stored](e); goes(s, e.Modified) { // a corrupt one is old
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
