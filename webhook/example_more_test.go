package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// openRegistry returns a registry on an etcd of its own, which may call loopback addresses.
func openRegistry(ctx context.Context) (_ *webhook.Registry, closeAll func()) {
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	st := must(store.Open(ctx, etcd.Client(), store.Config{}))
	hooks := must(webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}))
	return hooks, func() { check(errors.Join(st.Close(), etcd.Close())) }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// The delivery log says whether a customer got an event, and what they answered.
func ExampleRef_Log() {
	ctx := context.Background()
	running, stop := context.WithCancel(ctx)
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no such customer", http.StatusUnprocessableEntity)
		stop()
	}))
	defer crm.Close()
	hooks, closeAll := openRegistry(ctx)
	defer closeAll()
	must(hooks.Create(ctx, webhook.Spec{Name: "crm", Topic: "orders", URL: crm.URL, MaxAttempts: 1}))
	must(hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "order.paid", ID: "o-1234"}))
	check(hooks.Run(running))

	for entry, err := range hooks.Webhook("crm").Log(ctx, webhook.LogFilter{ID: "o-1234"}) {
		check(err)
		fmt.Println(entry.ID, entry.Code, entry.Excerpt)
	}
	for fate, err := range hooks.Topic("orders").Fates(ctx, "o-1234") {
		check(err)
		fmt.Println(fate.Webhook, fate.State)
	}
	check(hooks.Webhook("crm").Resend(ctx, "o-1234"))
	fmt.Println(must(hooks.Webhook("crm").Fate(ctx, "o-1234")).State)
	// Output:
	// o-1234 422 no such customer
	// crm given_up
	// waiting
}

// An order whose events fail holds back no other order.
func Example_orderByKey() {
	ctx, stop := context.WithCancel(context.Background())
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		order, eventType := r.Header.Get("Tenure-Ordering-Key"), r.Header.Get("Tenure-Event-Type")
		if order == "o-1" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		fmt.Println(order, eventType)
		if eventType == "order.shipped" {
			stop()
		}
	}))
	defer crm.Close()
	hooks, closeAll := openRegistry(ctx)
	defer closeAll()

	must(hooks.Create(ctx, webhook.Spec{Name: "crm", Topic: "orders", URL: crm.URL, Parallel: 16, OrderedByKey: true}))
	for _, order := range []string{"o-1", "o-2"} {
		must(hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "order.paid", OrderingKey: order}))
		must(hooks.Publish(ctx, webhook.Event{Topic: "orders", Type: "order.shipped", OrderingKey: order}))
	}
	check(hooks.Run(ctx))
	// Output:
	// o-2 order.paid
	// o-2 order.shipped
}

// One call carries many events, and its receiver holds only a public key.
func Example_manyEventsACall() {
	ctx, stop := context.WithCancel(context.Background())
	receiver := must(receive.New(receive.Config{}))
	warehouse := httptest.NewServer(receiver)
	defer warehouse.Close()
	hooks, closeAll := openRegistry(ctx)
	defer closeAll()

	publicKey := must(hooks.Create(ctx, webhook.Spec{
		Name: "warehouse", Topic: "orders", URL: warehouse.URL + "/orders",
		CallEvents: 3, CallWait: time.Minute, Signing: webhook.Ed25519,
	}))
	check(receiver.Add(receive.Route{
		Path:    "/orders",
		Secrets: []string{publicKey},
		HandleMany: func(_ context.Context, deliveries []receive.Delivery) error {
			fmt.Println(len(deliveries), "events, from", string(deliveries[0].Payload))
			stop()
			return nil
		},
	}))
	for _, id := range []string{"o-1", "o-2", "o-3"} {
		must(hooks.Publish(ctx, orderPaid.Event("orders", Order{ID: id})))
	}
	check(hooks.Run(ctx))
	// Output: 3 events, from {"ID":"o-1"}
}

func ExampleOAuth() {
	ctx := context.Background()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "2YotnFZFEjr1", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	defer provider.Close()
	crm := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Header.Get("Authorization"))
	}))
	defer crm.Close()
	hooks, closeAll := openRegistry(ctx)
	defer closeAll()

	must(hooks.Create(ctx, webhook.Spec{
		Name: "crm", Topic: "orders", URL: crm.URL,
		OAuth: webhook.OAuth{TokenURL: provider.URL, ClientID: "shop", ClientSecret: "from a file", Scopes: []string{"orders"}},
	}))
	must(hooks.Webhook("crm").Test(ctx))
	// Output: Bearer 2YotnFZFEjr1
}
