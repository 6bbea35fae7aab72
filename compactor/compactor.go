// Package compactor discards etcd's history, for those who own their etcd. Nothing
// else in the library does.
//
// etcd keeps every old value until it is told not to, and a busy queue fills the
// default quota of 2 GiB in minutes. etcd's own --auto-compaction-retention goes by
// time alone; this goes by size too.
//
// A compaction affects the whole cluster, not only the store's prefix, so do not run
// this on an etcd whose other users read old revisions. With authentication on, it needs
// the root role. The library itself needs no history: a watch that has fallen behind
// lists again.
//
// It cannot be fenced, and need not be: a leader that was paused compacts only what is
// older still. It trusts its own monotonic clock.
package compactor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/compact"
	"github.com/tenure/tenure/store"
)

// Config configures a [Compactor]. The zero value works.
type Config struct {
	// Keep is how much history is kept while there is room: by default five minutes,
	// and at most a day. A new leader counts from its own start.
	Keep time.Duration
	// MaxBytes is about how large the history may grow before all but its last five
	// seconds go. The default is 256 MiB.
	MaxBytes int64
}

// A Compactor is one process's candidate for compacting etcd.
type Compactor struct {
	store *store.Store
	cfg   Config
}

// New returns a compactor. It does not contact etcd.
func New(st *store.Store, cfg Config) (*Compactor, error) {
	err := errors.Join((*kv.DB)(st).Err(), check.Between("Keep", cfg.Keep, 0, 24*time.Hour), check.AtLeast("MaxBytes", cfg.MaxBytes, 0))
	if err != nil {
		return nil, fmt.Errorf("new compactor: %w", err)
	}
	return &Compactor{store: st, cfg: cfg}, nil
}

// Run compacts whenever this process leads the election "tenure.compactor", until ctx
// ends. It sits out outages, and fails early only if the store is closed or etcd denies
// it.
func (c *Compactor) Run(ctx context.Context) error {
	db := (*kv.DB)(c.store)
	denied := make(chan error, 1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := election.New(c.store, "tenure.compactor").Lead(ctx, func(ctx context.Context, _ *election.Term) error {
		if err := compact.Run(ctx, db.Conn(), compact.Config{Keep: c.cfg.Keep, MaxBytes: c.cfg.MaxBytes}, db.Process().Log); err != nil {
			denied <- err
			stop()
		}
		return nil
	})
	select {
	case err = <-denied:
	default:
	}
	return err
}
