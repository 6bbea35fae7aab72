package webhook_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"

	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

type Order struct{ ID string }

var orderPaid = webhook.NewType[Order]("order.paid")

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	crm := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { // see package receive
		fmt.Println(r.Header.Get("Tenure-Event-Type"), string(must(io.ReadAll(r.Body))))
		stop()
	}))
	defer crm.Close()
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	defer etcd.Close()
	st := must(store.Open(ctx, etcd.Client(), store.Config{}))
	defer st.Close()

	hooks := must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}))
	must(hooks.Create(ctx, webhook.Spec{Name: "crm", Topic: "orders", URL: crm.URL, Types: []string{orderPaid.Name()}}))
	must(hooks.Publish(ctx, orderPaid.Event("orders", Order{ID: "o-1"})))
	if err := hooks.Run(ctx); err != nil {
		panic(err)
	}
	// Output: order.paid {"ID":"o-1"}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
