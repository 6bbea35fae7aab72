package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	remote "github.com/tenure/tenure/client"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

func ExampleConfig_keys() {
	ctx := context.Background()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	const rootToken = "from your secret store"
	node, err := tenure.Open(ctx, tenure.Config{
		Client: etcd.Client(),
		Admin:  admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "root", Secret: rootToken}}},
	})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()
	server := httptest.NewServer(node.Dashboard())
	defer server.Close()

	root, err := remote.New(remote.Config{Server: server.URL, Key: rootToken})
	if err != nil {
		log.Panic(err)
	}
	mailer := api.Identity{Name: "mailer", Role: api.ProducerRole, Scope: api.Scope{Queues: []string{"mail"}}}
	issued, err := remote.Call(ctx, root, api.KeysCreate, api.NewKey{Identity: mailer})
	if err != nil {
		log.Panic(err)
	}

	script, err := remote.New(remote.Config{Server: server.URL, Key: issued.Token})
	if err != nil {
		log.Panic(err)
	}
	_, err = script.Enqueue(ctx, scheduler.Job{Kind: "refund", Options: scheduler.Options{Queue: "billing"}})
	fmt.Println(err)

	for entry, err := range remote.All(ctx, root, api.AuditList, api.AuditQuery{}) {
		fmt.Println(entry.Actor, entry.Operation, entry.Outcome, err)
	}
	// Output:
	// queue "billing" is outside the scope of "mailer"
	// mailer jobs/enqueue refused <nil>
	// root keys/create succeeded <nil>
}
