package election

import (
	"context"
	"fmt"
	"iter"
	"path"
	"strings"

	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// A Seat says who holds an election.
type Seat struct {
	// Election is the election's name.
	Election string
	// Owner is the record that it is bound to, as "collection/name" with both
	// escaped as in keys, or empty.
	Owner string
	// Leader is the holder's node name, and Token its term's. Both are zero if the
	// seat is empty.
	Leader string
	Token  int64
	// Waiting is how many candidates are in line behind the leader.
	Waiting int
}

// Empty reports whether nobody holds the seat.
func (s Seat) Empty() bool { return s.Token == 0 }

func (q line) seat(scope, name string) Seat {
	seat := Seat{Election: name, Owner: strings.TrimSuffix(strings.ReplaceAll(scope, "@", ""), "/")}
	if len(q) > 0 {
		seat.Leader = q[0].node
		seat.Token = q[0].token
		seat.Waiting = len(q) - 1
	}
	return seat
}

// Seat says who leads now, by a linearizable read.
func (e *Election) Seat(ctx context.Context) (Seat, error) {
	if err := e.check(); err != nil {
		return Seat{}, err
	}
	keys, _, err := e.db().Reader().Read(ctx, kv.Prefix(e.prefix))
	if err != nil {
		return Seat{}, e.wrap(err)
	}
	var q line
	for _, entry := range keys[0] {
		q = q.with(entry)
	}
	return q.seat(e.owner.Scope, e.name), nil
}

// Observe yields the seat as it is, and again whenever its holder changes or it
// falls empty. A slow consumer gets the latest state, and may miss some between.
// It sits out outages. It ends with ctx, or with an error if the store is closed
// or etcd denies it.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Seat, error] {
	return func(yield func(Seat, error) bool) {
		if err := e.check(); err != nil {
			yield(Seat{}, err)
			return
		}
		r, release := openMirror(e.db(), e.root)
		defer release()
		if _, err := kv.RetryTransient(ctx, e.db().Process().Log, func() (none struct{}, _ error) { return none, r.feed.CatchUp(ctx) }); err != nil {
			if ctx.Err() == nil {
				yield(Seat{}, e.wrap(err))
			}
			return
		}
		changed := wake.New()
		defer r.listen(e.prefix, func(string, line, int64) { changed.Raise() })()
		last := int64(-1)
		for {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			case <-e.db().Process().Context().Done():
				yield(Seat{}, e.wrap(e.db().Err()))
				return
			}
			seat := r.line(e.prefix).seat(e.owner.Scope, e.name)
			if seat.Token != last && !yield(seat, nil) {
				return
			}
			last = seat.Token
		}
	}
}

// Seats returns every election of the store that has a candidate.
func Seats(ctx context.Context, st *store.Store) ([]Seat, error) {
	db := (*kv.DB)(st)
	root := db.Root().Key(kv.Elections)
	var prefixes []string
	lines := map[string]line{}
	for entry, err := range db.Reader().Scan(ctx, kv.Prefix(root)) {
		if err != nil {
			return nil, fmt.Errorf("list elections: %w", err)
		}
		prefix := prefixOf(entry.Key)
		if lines[prefix] == nil {
			prefixes = append(prefixes, prefix)
		}
		lines[prefix] = lines[prefix].with(entry)
	}
	var seats []Seat
	for _, prefix := range prefixes {
		scope, segment := path.Split(strings.TrimSuffix(prefix[len(root):], "/"))
		if name, ok := kv.Unescape(segment); ok {
			seats = append(seats, lines[prefix].seat(scope, name))
		}
	}
	return seats, nil
}
