package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// An Act is what an order does.
type Act string

// The acts.
const (
	Retry      Act = "retry"       // refused rows
	Delete     Act = "delete"      // refused rows
	DeleteHeld Act = "delete held" // one row, which is held or refused
	Erase      Act = "erase"       // all the rows of a tenant and of its topics
)

// An Order asks the relay to change rows. Carrying one out twice does no harm.
type Order struct {
	Do Act        `json:"do"`
	At stamp.Time `json:"at"`
	// First and Last are the ids of the rows.
	First  int64    `json:"first,omitempty"`
	Last   int64    `json:"last,omitempty"`
	Tenant string   `json:"tenant,omitempty"`
	Topics []string `json:"topics,omitempty"`

	// Done and Count are the answer.
	Done  bool  `json:"done,omitempty"`
	Count int64 `json:"count,omitempty"`

	key string
}

// orderLife is for how long an order holds whose asker has crashed.
const orderLife = 10 * time.Minute

// HasLapsed reports whether nobody can be waiting for it.
func (o *Order) HasLapsed(now stamp.Time) bool { return now.Sub(o.At) > orderLife }

func ordersSpan(root kv.Root, id string) kv.Span {
	return kv.Prefix(root.Key("outboxes/orders/" + kv.Escape(id) + "/"))
}

// ReadOrders returns those for one outbox.
func ReadOrders(ctx context.Context, db *kv.DB, id string) (all []Order, _ error) {
	for e, err := range db.Reader().Scan(ctx, ordersSpan(db.Root(), id)) {
		if err != nil {
			return nil, err
		}
		o, _, _ := kv.Decode[Order](e) // a corrupt one has lapsed
		o.key = e.Key
		all = append(all, o)
	}
	return all, nil
}

// Answer is the write that stores the answer, unless the asker has gone.
func (o *Order) Answer() kv.Write {
	const verb = "answer an order"
	isAwaited := kv.Present(o.key).OrRebuild(func(kv.Entry) kv.Write { return kv.Write{Verb: verb} })
	return kv.Write{Verb: verb, Guards: []kv.Guard{isAwaited}, Ops: []kv.Op{kv.Encode(o.key, o, nil)}}
}

// Remove is the write that deletes it.
func (o *Order) Remove() kv.Write {
	return kv.Write{Verb: "remove an order", Ops: []kv.Op{kv.Delete(o.key)}}
}

// Ask gives an order to an outbox's relay, and returns how many rows that has changed.
func Ask(ctx context.Context, db *kv.DB, of Status, o Order, patience time.Duration) (count int64, _ error) {
	o.At = stamp.Now()
	o.key = ordersSpan(db.Root(), of.ID).Key + kv.Nonce()
	ask := kv.Write{Verb: "give an order to outbox", Name: of.ID, Ops: []kv.Op{kv.Encode(o.key, o, nil)}}
	if _, err := db.Committer().Commit(ctx, ask); err != nil {
		return 0, err
	}
	answer, err := o.await(ctx, db, patience)
	_, _ = db.Committer().Commit(context.WithoutCancel(ctx), o.Remove()) // otherwise it lapses
	if errors.Is(err, errSilent) {
		err = fmt.Errorf(`the outbox in database %q: %w; see "tenure doctor", and ask again`, of.Database, err)
	}
	return answer.Count, err
}

// errSilent matches [context.DeadlineExceeded].
var errSilent = fmt.Errorf("its relay has not answered: %w", context.DeadlineExceeded)

func (o *Order) await(ctx context.Context, db *kv.DB, patience time.Duration) (Order, error) {
	for began := time.Now(); time.Since(began) < patience; {
		backoff.Sleep(ctx, 50*time.Millisecond) // the read says if the context has ended
		e, _, err := db.Reader().Get(ctx, o.key)
		if answer, _, _ := kv.Decode[Order](e); err != nil || answer.Done {
			return answer, err
		}
	}
	return Order{}, errSilent
}
