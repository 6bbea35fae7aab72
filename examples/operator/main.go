// Operator is a small reconciler, with generations, owned records and a finalizer.
// It creates an app, scales it and deletes it, as a user would.
//
// It starts an embedded etcd, unless it is given -endpoints.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func main() {
	endpoints := flag.String("endpoints", "", "etcd's addresses, with commas between; by default, an embedded etcd")
	flag.Parse()
	if err := run(*endpoints); err != nil {
		log.Fatal(err)
	}
}

func run(endpoints string) error {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	if endpoints == "" {
		etcd, err := embedded.Start(ctx, embedded.Config{})
		if err != nil {
			return err
		}
		defer etcd.Close()
		endpoints = etcd.Endpoint()
	}
	client, err := store.Dial(clientv3.Config{Endpoints: strings.Split(endpoints, ",")})
	if err != nil {
		return err
	}
	defer client.Close()
	st, err := store.Open(ctx, client, store.Config{Prefix: "/operator-example/"})
	if err != nil {
		return err
	}
	defer st.Close()

	c := newController(st)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return election.New(st, "controller").Lead(ctx, c.lead) })
	parts.Go(func() error {
		defer stop()
		return use(ctx, st, c)
	})
	return parts.Wait()
}

func use(ctx context.Context, st *store.Store, c controller) error {
	if _, err := st.Commit(ctx, c.apps.Create("shop", app{})); err != nil && !errors.Is(err, store.ErrExists) {
		return err
	}
	var shop store.Record[app]
	for _, replicas := range []int{3, 1} {
		fmt.Println("We ask for", replicas, "of the shop.")
		if _, err := c.apps.Modify(ctx, "shop", func(a *app) error { a.Replicas = replicas; return nil }); err != nil {
			return err
		}
		// This never returns the status of an earlier generation.
		status, err := c.statuses.Wait(ctx, "shop")
		if err != nil {
			return err
		}
		fmt.Printf("  status of generation %d: %d ready\n", status.Generation, status.Value.Ready)
		shop = status.Record
	}

	fmt.Println("We delete the shop.")
	if _, err := st.Commit(ctx, c.apps.Delete(shop)); err != nil {
		return err
	}
	// Deletion begins a generation that no status describes, so this waits for the end.
	if _, err := c.statuses.Wait(ctx, "shop"); !errors.Is(err, store.ErrNotFound) {
		return errors.Join(errors.New("the shop is still there"), err)
	}
	_, err := st.Commit(ctx, store.Owned[replica](shop.AsOwner(), "replicas").Create("0", replica{}))
	if !errors.Is(err, store.ErrNotFound) {
		return errors.Join(errors.New("a replica came back from the dead"), err)
	}
	fmt.Println("It is gone, and a controller that carried on would be refused:", err)
	return nil
}
