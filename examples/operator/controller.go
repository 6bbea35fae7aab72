package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/store"
)

// An app is what a user wants, and a readiness what there is.
type (
	app       struct{ Replicas int }
	readiness struct{ Ready int }
	replica   struct{}
)

const finalizer = "release-address"

// A controller gives each app its replicas.
type controller struct {
	apps     *store.Collection[app]
	statuses *store.Statuses[readiness, app]
}

func newController(st *store.Store) controller {
	apps := store.NewCollection[app](st, "apps")
	return controller{apps: apps, statuses: store.NewStatuses[readiness](apps)}
}

// lead reconciles every app whenever one changes, for one term.
func (c controller) lead(ctx context.Context, term *election.Term) error {
	changed := make(chan struct{}, 1)
	mirror := c.apps.Mirror(func(store.Change[app]) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return mirror.Run(ctx) })
	parts.Go(func() error {
		for {
			var again <-chan time.Time
			for _, a := range mirror.List() {
				// The mirror may be behind. The commit then fails, and changes nothing.
				err := c.reconcile(ctx, term, a)
				if err != nil && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrNotFound) && ctx.Err() == nil {
					fmt.Printf("  controller: %q: %v\n", a.Name, err)
					again = time.After(time.Second)
				}
			}
			select {
			case <-changed:
			case <-again:
			case <-ctx.Done():
				return nil
			}
		}
	})
	return parts.Wait()
}

func (c controller) reconcile(ctx context.Context, term *election.Term, a store.Record[app]) (err error) {
	switch held := slices.Contains(a.Finalizers, finalizer); {
	case a.Deleting && held:
		// Clean up outside etcd here. What the app owns in etcd goes with it.
		fmt.Printf("  controller: releasing the address of %q\n", a.Name)
		_, err = term.Commit(ctx, c.apps.RemoveFinalizer(a, finalizer))
	case a.Deleting:
	case !held:
		_, err = term.Commit(ctx, c.apps.AddFinalizer(a, finalizer))
	default:
		err = c.scale(ctx, term, a)
	}
	return err
}

// scale commits the replicas with the status that describes them.
func (c controller) scale(ctx context.Context, term *election.Term, a store.Record[app]) error {
	replicas := store.Owned[replica](a.AsOwner(), "replicas")
	missing := map[string]bool{}
	for i := range a.Value.Replicas {
		missing[fmt.Sprint(i)] = true
	}
	writes := []store.Write{a.Unchanged(), c.statuses.Set(a, readiness{Ready: a.Value.Replicas})}
	for r, err := range replicas.List(ctx, "") {
		if err != nil {
			return err
		}
		if !missing[r.Name] {
			writes = append(writes, replicas.Delete(r))
		}
		delete(missing, r.Name)
	}
	for name := range missing {
		writes = append(writes, replicas.Create(name, replica{}))
	}
	_, err := term.Commit(ctx, writes...)
	return err
}
