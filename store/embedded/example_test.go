package embedded_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func ExampleEtcd_KeepWithinQuota() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{QuotaBytes: 128 << 20})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()

	keepSpace := func(ctx context.Context) error { return etcd.KeepWithinQuota(ctx, st, 0) }
	service := func(ctx context.Context) error {
		defer stop()
		fmt.Println("there is room:", st.CheckSpace(ctx) == nil)
		return nil
	}
	if err := tenure.Run(ctx, keepSpace, service); err != nil {
		log.Panic(err)
	}
	// Output: there is room: true
}
