package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// audit runs in every process, and only the leader writes.
func audit(ctx context.Context, st *store.Store) error {
	audits := store.NewCollection[string](st, "audits")
	return election.New(st, "auditor").Lead(ctx, func(ctx context.Context, term *election.Term) error {
		for {
			// etcd refuses this commit once the term is over, even if this process has not noticed.
			if _, err := term.Commit(ctx, audits.Create(time.Now().Format(time.RFC3339Nano), st.Node())); err != nil {
				return err
			}
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func lead(ctx context.Context, st *store.Store, _ *scheduler.Scheduler) error {
	ctx, stop := context.WithTimeout(ctx, 200*time.Millisecond)
	defer stop()
	fmt.Println("auditing for a moment")
	return audit(ctx, st)
}
