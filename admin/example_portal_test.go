package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook"
)

func ExampleHandler_PortalLink() {
	ctx := context.Background()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	node, err := tenure.Open(ctx, tenure.Config{Endpoints: []string{etcd.Endpoint()}, Admin: admin.Config{Writes: true}})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()
	if err := node.Webhooks.Topic("orders-acme").Configure(ctx, webhook.TopicConfig{Tenant: "acme"}); err != nil {
		log.Panic(err)
	}
	mux := http.NewServeMux()

	mux.Handle("/portal/", http.StripPrefix("/portal", node.Dashboard().Portal()))
	link, err := node.Dashboard().PortalLink(ctx, api.NewPortalLink{Tenant: "acme", Topic: "orders-acme"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(strings.HasPrefix(link.URL, "/portal/#link="))
	// Output: true
}
