package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func Example() {
	ctx := context.Background()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Admin: admin.Config{Writes: true}})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()
	server := httptest.NewServer(node.Dashboard())
	defer server.Close()

	if err := remotely(ctx, server.URL); err != nil {
		log.Panic(err)
	}
	// Output:
	// stored
	// resize ready
	// true not_found
}

func remotely(ctx context.Context, server string) error {
	c, err := client.New(client.Config{Server: server})
	if err != nil {
		return err
	}
	receipt, err := c.Enqueue(ctx, scheduler.NewKind[string]("resize").Job("cat.png"))
	if err != nil {
		return err
	}
	fmt.Println(receipt.Outcome)

	for job, err := range client.All(ctx, c, api.JobsList, api.JobQuery{Whole: true}) {
		if err != nil {
			return err
		}
		fmt.Println(job.Kind, job.State)
	}

	_, err = client.Call(ctx, c, api.JobsGet, api.JobLookup{JobName: api.JobName{ID: "none"}})
	fmt.Println(errors.Is(err, store.ErrNotFound), api.CodeOf(err))
	return nil
}
