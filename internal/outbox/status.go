// Package outbox is what etcd has of each outbox: how far it has been relayed, how it stands, and what people have asked of it.
// So a process without the database can show an outbox, and act on it.
package outbox

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A Sort is what a row has.
type Sort string

// The sorts.
const (
	Job    Sort = "job"
	Event  Sort = "event"
	Signal Sort = "signal"
)

const (
	// Heartbeat is how often a status is stored while nothing in it changes.
	Heartbeat = 10 * time.Second
	// MaxCount is the most rows of one state that are counted.
	MaxCount = 100_000
	// MaxShown is how many refusals and holds a status has.
	MaxShown = 20
)

const statusDir = "outboxes/status/"

// PositionKey has the ticket up to which the outbox's rows have been stored. It is written in each commit that stores some.
func PositionKey(root kv.Root, id string) string {
	return root.Key("outboxes/positions/" + kv.Escape(id))
}

// A Status is what the relay has last found.
type Status struct {
	ID       string     `json:"-"`
	Database string     `json:"database"`
	Node     string     `json:"node"`
	At       stamp.Time `json:"at"`
	Survey
	// Holds says why rows are held.
	Holds []string `json:"holds,omitempty"`
	// Problem is why the relay has failed since.
	Problem string `json:"problem,omitempty"`
	// Gap is when etcd was last found to be restored from before the first row that the outbox still had.
	Gap stamp.Time `json:"gap,omitempty"`
}

// A Survey counts the rows that etcd has not had.
type Survey struct {
	Waiting      int        `json:"waiting,omitempty"`
	WaitingSince stamp.Time `json:"waiting_since,omitempty"`
	Held         int        `json:"held,omitempty"`
	HeldSince    stamp.Time `json:"held_since,omitempty"`
	Refused      int        `json:"refused,omitempty"`
	LastRefused  int64      `json:"last_refused,omitempty"`
	Refusals     []Refusal  `json:"refusals,omitempty"`
}

// A Refusal is a row that the store will not take as it is.
type Refusal struct {
	Row     int64      `json:"row"`
	Sort    Sort       `json:"sort"`
	Created stamp.Time `json:"created"`
	Problem string     `json:"problem"`
}

// IsStale reports whether the relay has stopped saying how things stand.
func (s *Status) IsStale(now stamp.Time) bool {
	return s.Problem != "" || now.Sub(s.At) > 2*Heartbeat
}

// Lag is the longest that a row which is not held may have waited.
func (s *Status) Lag(now stamp.Time) time.Duration {
	switch {
	case s.IsStale(now):
		return now.Sub(stamp.Earliest(s.WaitingSince, s.At))
	case s.WaitingSince == 0:
		return 0
	}
	return max(s.At.Sub(s.WaitingSince), 0)
}

func statusKey(root kv.Root, id string) string { return root.Key(statusDir + kv.Escape(id)) }

// Put is the write that stores it.
func (s *Status) Put(root kv.Root) kv.Write {
	return kv.Write{Verb: "store the status of outbox", Name: s.ID, Ops: []kv.Op{kv.Encode(statusKey(root, s.ID), s, nil)}}
}

// Forget is the write that deletes a status. The position stays, so that a relay which comes back repeats nothing.
func Forget(root kv.Root, id string) kv.Write {
	return kv.Write{Verb: "forget outbox", Name: id, Ops: []kv.Op{kv.Delete(statusKey(root, id)), kv.DeleteSpan(ordersSpan(root, id))}}
}

// ReadStatus returns one without a time if there is none.
func ReadStatus(ctx context.Context, db *kv.DB, id string) (Status, error) {
	e, _, err := db.Reader().Get(ctx, statusKey(db.Root(), id))
	return decodeStatus(e, id), err
}

// ReadStatuses returns those of all the store's outboxes.
func ReadStatuses(ctx context.Context, db *kv.DB) (all []Status, _ error) {
	span := kv.Prefix(db.Root().Key(statusDir))
	for e, err := range db.Reader().Scan(ctx, span) {
		if err != nil {
			return nil, err
		}
		id, _ := kv.Name(e.Key, span.Key)
		all = append(all, decodeStatus(e, id))
	}
	return all, nil
}

func decodeStatus(e kv.Entry, id string) Status {
	s, _, _ := kv.Decode[Status](e) // a corrupt one is stale, until the relay stores it anew
	s.ID = id
	return s
}
