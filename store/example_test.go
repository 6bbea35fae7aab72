package store_test

import (
	"context"
	"fmt"
	"log"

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
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()

	seats := store.NewCollection[string](st, "seats")
	_, err = st.Commit(ctx, seats.Create("12A", "ann"))
	fmt.Println(err)
	_, err = st.Commit(ctx, seats.Create("12B", "bob"), seats.Create("12A", "bob")) // both, or neither
	fmt.Println(err)
	for seat, err := range seats.List(ctx, "12") {
		fmt.Println(seat.Name, seat.Value, err)
	}
	// Output:
	// <nil>
	// create seats "12A": already exists
	// 12A ann <nil>
}
