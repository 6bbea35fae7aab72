package archiver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/history"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// An entry is a key that has something for the archive.
type entry struct {
	kv.Entry
	what what
	// place is the queue or the webhook, and name that of the job, the batch or the schedule.
	place, name string
	job         *jobs.Job
}

type what uint8

const (
	aJob what = iota
	aBatch
	aPosition
	aPage // of a delivery log
	anAuditEntry
	aDeletion
	anEarlierRun // whose id the next has taken
)

// pending is what has changed in etcd, and is not archived. It has each key once, and forgets one that is deleted, so it is never
// larger than what etcd holds.
type pending struct {
	db      *kv.DB
	feeds   []*kv.Feed
	changed wake.Signal

	mu sync.Mutex
	// after is the revision up to which all has been taken. doubtsAll says that any unfinished job may have a row.
	after           int64
	doubtsAll       bool
	entries         map[string]entry
	topics          map[string]bool
	settingsChanged bool
}

func newPending(db *kv.DB, position int64, recopies bool) *pending {
	p := &pending{db: db, changed: wake.New(), after: position, doubtsAll: recopies, entries: map[string]entry{}, topics: map[string]bool{}}
	if recopies {
		p.after = 0
	}
	follow := func(span kv.Span, note func(kv.Entry)) {
		p.feeds = append(p.feeds, db.Feeds().Feed(span, func(u kv.Update) {
			p.mu.Lock()
			defer p.mu.Unlock()
			for _, e := range u.Entries {
				note(e)
			}
			if len(p.entries)+len(p.topics) > 0 || p.settingsChanged {
				p.changed.Raise()
			}
		}))
	}
	follow(jobs.AllQueuesSpan(db.Root()), p.noteOfQueue)
	follow(hooks.MirroredSpan(db.Root()), p.noteOfTopic)
	follow(hooks.DeliveriesSpan(db.Root()), func(e kv.Entry) {
		webhook, isPage := hooks.ParsePageKey(db.Root(), e.Key)
		p.keep(entry{Entry: e, what: aPage, place: webhook}, isPage)
	})
	follow(kv.Prefix(db.Root().Key(history.AuditDir)), func(e kv.Entry) { p.keep(entry{Entry: e, what: anAuditEntry}, true) })
	follow(history.DeletionsSpan(db.Root()), func(e kv.Entry) { p.keep(entry{Entry: e, what: aDeletion}, true) })
	return p
}

func (p *pending) keep(e entry, matters bool) {
	if matters && e.Exists() && (e.Modified > p.after || e.what == aDeletion || e.what == anEarlierRun) {
		p.entries[e.Key] = e
	} else {
		delete(p.entries, e.Key)
	}
}

func (p *pending) noteOfQueue(e kv.Entry) {
	queue, kind, name := jobs.ParseAnyKey(p.db.Root(), e.Key)
	switch kind {
	case jobs.JobKey:
		j := new(jobs.Job)
		isSound := e.Modified > p.after && j.Decode(name, e) == nil
		p.keep(entry{Entry: e, what: aJob, place: queue, name: name, job: j}, isSound && (j.IsOver() || j.Reopened || p.doubtsAll))
	case jobs.EarlierKey:
		p.keep(entry{Entry: e, what: anEarlierRun, place: queue, name: name}, true)
	case jobs.BatchKey:
		p.keep(entry{Entry: e, what: aBatch, place: queue, name: name}, true)
	case jobs.PositionKey:
		p.keep(entry{Entry: e, what: aPosition, place: queue, name: name}, true)
	case jobs.ConfigKey:
		p.settingsChanged = true
	}
}

func (p *pending) noteOfTopic(e kv.Entry) {
	switch kind, topic := hooks.ParseKey(p.db.Root(), e.Key); kind {
	case hooks.HeadKey, hooks.TailKey:
		p.topics[topic] = true
	case hooks.ConfigKey:
		p.settingsChanged = true
	}
}

// catchUp returns etcd's revision, once every feed has reached that.
func (p *pending) catchUp(ctx context.Context) (int64, error) {
	revision, err := kv.RetryTransient(ctx, p.db.Process().Log, func() (int64, error) { return p.db.Reader().Now(ctx) })
	for _, feed := range p.feeds {
		if err == nil {
			err = feed.Wait(ctx, revision)
		}
	}
	return revision, err
}

// work is what one round has to do.
type work struct {
	entries         []entry // in the order of their revisions
	deletions       []history.Deletion
	topics          []string
	settingsChanged bool
}

func (w *work) isEmpty() bool { return len(w.entries)+len(w.deletions)+len(w.topics) == 0 }

// take returns what there is up to a revision. A deletion stays until its key is gone.
func (p *pending) take(revision int64) work {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := work{topics: slices.Collect(maps.Keys(p.topics)), settingsChanged: p.settingsChanged}
	left := map[string]entry{}
	for key, e := range p.entries {
		switch {
		case e.Modified > revision:
			left[key] = e
		case e.what == aDeletion:
			w.deletions = append(w.deletions, history.DecodeDeletion(p.db.Root(), e.Entry))
			left[key] = e
		default:
			w.entries = append(w.entries, e)
		}
	}
	slices.SortFunc(w.entries, func(a, b entry) int { return cmp.Compare(a.Modified, b.Modified) })
	p.entries = left
	p.topics = map[string]bool{}
	p.settingsChanged = false
	p.after = revision
	p.doubtsAll = false
	return w
}
