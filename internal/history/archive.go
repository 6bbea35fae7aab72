package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/process"
)

// ErrUnreadable is exported and described by package store, as ErrNoArchive.
var ErrUnreadable = errors.New("the archive cannot be read")

// ErrNoAccess is that of a process which has no way to the archive, however well that is.
var ErrNoAccess = fmt.Errorf("%w from this process: give it the archive's database, as with --archive, or ask a node that has that, as with --server", ErrUnreadable)

// askPatience bounds a question. A count of millions can take seconds.
const askPatience = 20 * time.Second

type patienceKey struct{}

// WithPatience returns a context under which each question has that long. Reads of etcd keep their own deadlines.
func WithPatience(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, d)
}

// WithoutAsking returns a context under which each question fails at once.
func WithoutAsking(ctx context.Context) context.Context { return WithPatience(ctx, -1) }

// A Database answers questions.
type Database interface {
	Ask(context.Context, Question) (Answer, error)
	// Backup writes a copy of an archive that is a file, and nothing for any other.
	Backup(context.Context, io.Writer) error
}

// A Link is how one process reaches its store's archive.
type Link struct {
	mu       sync.Mutex
	database Database
	member   Member
}

// A Member is the member of etcd that runs in this process, and answers others' questions.
type Member struct {
	Address string
	// IsAlone reports whether its cluster has no other.
	IsAlone func() bool
}

// LinkOf returns that of a store.
func LinkOf(db *kv.DB) *Link { return process.Local[Link](db.Process()) }

// SetDatabase has the process ask that itself.
func (l *Link) SetDatabase(d Database) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.database = d
}

// Database is nil unless the process has it.
func (l *Link) Database() Database {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.database
}

// SetMember says that a member runs in this process.
func (l *Link) SetMember(m Member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.member = m
}

// Member is zero if none does.
func (l *Link) Member() Member {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.member
}

// An Archive is that of a store, as etcd last described it.
type Archive struct {
	State
	db *kv.DB
}

// Find returns nil if the store has none.
func Find(ctx context.Context, db *kv.DB) (*Archive, error) {
	state, err := ReadState(ctx, db)
	if err != nil || state.ID == "" {
		return nil, err
	}
	return &Archive{State: state, db: db}, nil
}

// Ask goes to the database if this process has that, and otherwise to the member of etcd that has. Its errors match [ErrUnreadable].
func (a *Archive) Ask(ctx context.Context, q Question) (answer Answer, err error) {
	q.Archive = a.ID
	patience, _ := ctx.Value(patienceKey{}).(time.Duration)
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(patience, askPatience))
	defer cancel()
	if database := LinkOf(a.db).Database(); database != nil {
		answer, err = database.Ask(ctx, q)
	} else {
		answer, err = a.askMember(ctx, q)
	}
	if err != nil && !errors.Is(err, ErrUnreadable) {
		// Only its text is kept: that the archive has timed out says nothing of etcd.
		err = fmt.Errorf("%w (%s)", ErrUnreadable, strings.Join(strings.Fields(err.Error()), " "))
	}
	return answer, err
}

// pageSize is how many items a list reads at a time.
const pageSize = 500

// pages yields the items of one answer after another. next has the question go on after an item.
func pages[Item any](ctx context.Context, a *Archive, q Question, items func(*Answer) []Item, next func(last Item)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for {
			answer, err := a.Ask(ctx, q)
			if err != nil {
				yield(*new(Item), err)
				return
			}
			page := items(&answer)
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
			if !answer.More {
				return
			}
			next(page[len(page)-1])
		}
	}
}

// Records yields all that match. It can be ranged over once.
func (a *Archive) Records(ctx context.Context, q RecordQuery) iter.Seq2[Record, error] {
	q.Limit = pageSize
	return pages(ctx, a, Question{Records: &q}, func(a *Answer) []Record { return a.Records }, func(last Record) { q.After = last.Place() })
}

// Calls is [Archive.Records] for calls.
func (a *Archive) Calls(ctx context.Context, q CallQuery) iter.Seq2[Call, error] {
	q.Limit = pageSize
	return pages(ctx, a, Question{Calls: &q}, func(a *Answer) []Call { return a.Calls }, func(last Call) { q.Before = last })
}

// Ticks is [Archive.Records] for ticks.
func (a *Archive) Ticks(ctx context.Context, q TickQuery) iter.Seq2[Ticks, error] {
	q.Limit = pageSize
	return pages(ctx, a, Question{Ticks: &q}, func(a *Answer) []Ticks { return a.Ticks }, func(last Ticks) { q.Before = last.First })
}

// Audit is [Archive.Records] for the audit trail.
func (a *Archive) Audit(ctx context.Context, q AuditQuery) iter.Seq2[AuditEntry, error] {
	q.Limit = pageSize
	return pages(ctx, a, Question{Audit: &q}, func(a *Answer) []AuditEntry { return a.Audit }, func(last AuditEntry) { q.From = last.ID + "!" })
}

// BlobNames is [Archive.Records] for one of the lists of blobs.
func (a *Archive) BlobNames(ctx context.Context, list BlobAct, prefix string) iter.Seq2[string, error] {
	q := BlobQuery{Do: list, Name: prefix}
	return pages(ctx, a, Question{Blobs: &q}, func(a *Answer) []string { return a.Names }, func(last string) { q.After = last })
}

// liveAtOnce is how many of etcd's items a list takes before it asks the archive for those between them.
const liveAtOnce = 256

// Merge adds the archive's items to a list of etcd's. between returns the archive's after one item and up to another, either of which
// can be nil. Each stretch of the archive is read after that of etcd, so an item that moves meanwhile is there once.
func Merge[T any](live iter.Seq2[T, error], between func(after, upTo *T) iter.Seq2[T, error], compare func(a, b T) int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var after *T
		for items, err := range seq.Chunks(live, liveAtOnce) {
			if err != nil {
				yield(*new(T), err)
				return
			}
			upTo := new(items[len(items)-1])
			for item, err := range seq.Merge(items, between(after, upTo), compare) {
				if !yield(item, err) || err != nil {
					return
				}
			}
			after = upTo
		}
		between(after, nil)(yield)
	}
}
