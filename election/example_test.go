package election_test

import (
	"context"
	"fmt"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	defer etcd.Close()
	st := must(store.Open(ctx, etcd.Client(), store.Config{Node: "a"}))
	defer st.Close()

	notes := store.NewCollection[string](st, "notes")
	err := election.New(st, "writer").Lead(ctx, func(ctx context.Context, term *election.Term) error {
		defer stop()
		_, err := term.Commit(ctx, notes.Create("author", st.Node())) // refused once the term is over
		return err
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(must(notes.Get(context.Background(), "author")).Value)
	// Output: a
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
