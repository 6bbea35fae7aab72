package tenure_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

func ExampleOpen() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()

	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client()})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()

	greet := scheduler.NewKind[string]("greet")
	err = scheduler.Handle(node.Jobs, greet, func(_ context.Context, _ *scheduler.Attempt, name string) error {
		fmt.Println("hello,", name)
		stop()
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	if _, err := node.Jobs.Enqueue(ctx, greet.Job("ann")); err != nil {
		log.Panic(err)
	}
	fmt.Println(node.Run(ctx))
	// Output:
	// hello, ann
	// <nil>
}
