package store

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
)

// A Mirror is a copy of a collection in memory, kept current by one watch. It
// may lag, so act on what it shows through guarded writes. It outlasts lost
// connections, a member that is cut off, and compaction.
//
// Records from a mirror share their maps, slices and pointers with it: copy
// those before changing them.
type Mirror[T any] struct {
	untyped  untyped
	feed     *kv.Feed
	onChange func(Change[T])
	ran      atomic.Bool

	mu      sync.RWMutex
	records map[string]Record[T]
}

// A Change says what a name in a mirror now holds.
type Change[T any] struct {
	// Record is the new state. If Deleted is set, it has only its name.
	Record  Record[T]
	Deleted bool
	// Err matches [ErrCorrupt] if the record does not decode. The mirror leaves
	// it out until it is repaired.
	Err error
}

// Mirror returns a mirror of the collection, which is empty until it runs.
//
// onChange, if not nil, is called for each record at first and then for each
// change, one call at a time, once the mirror shows it. Changes missed during an
// outage may be merged. It must not wait for the mirror, which waits for it. A panic
// in it is logged.
func (c *Collection[T]) Mirror(onChange func(Change[T])) *Mirror[T] {
	m := &Mirror[T]{untyped: c.untyped, onChange: onChange, records: map[string]Record[T]{}}
	m.feed = c.untyped.owner.DB.Feeds().Mirror(kv.Prefix(c.untyped.prefix(kv.Records)), m.apply)
	return m
}

// Run keeps the mirror current until ctx ends, and then returns nil. It can be
// called once.
func (m *Mirror[T]) Run(ctx context.Context) error {
	if m.ran.Swap(true) {
		return check.Refuse("the mirror has already run")
	}
	if err := m.untyped.check(); err != nil {
		return err
	}
	return m.feed.Run(ctx)
}

// Wait returns once the mirror has loaded, and shows every change up to
// revision: that of a commit, say, or of a term. Zero waits only for the load.
func (m *Mirror[T]) Wait(ctx context.Context, revision int64) error {
	if err := m.untyped.check(); err != nil {
		return err
	}
	return m.feed.Wait(ctx, revision)
}

// Get returns a record, and whether the mirror has it.
func (m *Mirror[T]) Get(name string) (Record[T], bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	r, ok := m.records[name]
	return r, ok
}

// List returns all records as of one revision, sorted by name.
func (m *Mirror[T]) List() []Record[T] {
	m.mu.RLock()
	records := slices.Collect(maps.Values(m.records))
	m.mu.RUnlock()
	slices.SortFunc(records, func(a, b Record[T]) int { return strings.Compare(a.Name, b.Name) })
	return records
}

func (m *Mirror[T]) apply(entries []kv.Entry, _ int64) {
	prefix := m.untyped.prefix(kv.Records)
	changes := make([]Change[T], 0, len(entries))
	for _, e := range entries {
		name, ok := kv.Name(e.Key, prefix)
		if !ok {
			continue
		}
		change := Change[T]{Record: Record[T]{Name: name}, Deleted: !e.Exists()}
		if e.Exists() {
			change.Record, change.Err = decodeRecord[T](m.untyped, name, e)
		}
		if change.Err != nil {
			m.untyped.owner.DB.Process().Log.Error("corrupt record", zap.Int64("revision", e.Modified), zap.Error(change.Err))
		}
		changes = append(changes, change)
	}

	m.mu.Lock()
	for _, change := range changes {
		if change.Deleted || change.Err != nil {
			delete(m.records, change.Record.Name)
		} else {
			m.records[change.Record.Name] = change.Record
		}
	}
	m.mu.Unlock()

	if m.onChange == nil {
		return
	}
	for _, change := range changes {
		err := callback.Catch(func() error {
			m.onChange(change)
			return nil
		})
		if err != nil {
			m.untyped.owner.DB.Process().Log.Error("a mirror's onChange failed", zap.String("record", change.Record.Name), zap.Error(err))
		}
	}
}
