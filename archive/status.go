package archive

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// Status is how a store's archive is doing. It is zero but for its gaps if there is none.
type Status struct {
	// Database is "SQLite" or "PostgreSQL", and Node the process that last archived.
	Database, Node string
	// Revision is that of etcd up to which all that has finished is archived. Lag is how long ago that was: up to ten seconds while
	// all is well.
	Revision int64
	Lag      time.Duration
	// Problem is why archiving last failed, until it succeeds again.
	Problem string

	Bytes, MaxBytes int64
	// Full says that what is owed takes up all of MaxBytes. OnOneMember says that the archive is a file of one member of a cluster. Either
	// way, dead letters and the events that a webhook needs no longer leave etcd.
	Full, OnOneMember bool

	// Gaps is latest first.
	Gaps []Gap
}

// A Gap is a stretch of time of which the archive lacks something.
type Gap struct {
	Why      GapReason
	From, To time.Time // From is zero if all that came before To is meant
	// These are set for [NoSpace]: the queue or the topic, and how many jobs or events at most.
	Queue, Topic string
	Count        int64
}

// A GapReason says why there is a gap.
type GapReason string

// The reasons.
const (
	// NoSpace is for successes and delivered events that left an etcd near its quota while the archive was behind.
	NoSpace GapReason = "no_space"
	// Restored is for what left etcd after the backup from which the archive's database was restored.
	Restored GapReason = "restored"
	// Detached is for what left etcd while the store did not have this archive.
	Detached GapReason = "detached"
)

// StatusOf reads it from etcd alone, so any process can, whatever the state of the database.
func StatusOf(ctx context.Context, st *store.Store) (Status, error) {
	db := (*kv.DB)(st)
	state, unread := history.ReadState(ctx, db)
	gaps, err := history.ReadGaps(ctx, db)
	if err := cmp.Or(unread, err); err != nil {
		return Status{}, fmt.Errorf("read the archive's status: %w", err)
	}
	var s Status
	if state.ID != "" {
		s = Status{
			Database:    state.Dialect,
			Node:        state.Node,
			Revision:    state.Position,
			Lag:         state.Lag(stamp.Now()),
			Problem:     state.Problem,
			Bytes:       state.Bytes,
			MaxBytes:    state.MaxBytes,
			Full:        state.Declines == history.Full,
			OnOneMember: state.Declines == history.OnOneMember,
		}
	}
	for _, g := range gaps {
		s.Gaps = append(s.Gaps, Gap{Why: GapReason(g.Why), From: g.From.Time(), To: g.To.Time(), Queue: g.Queue, Topic: g.Topic, Count: g.Count})
	}
	return s, nil
}
