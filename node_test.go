package tenure_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/httpapi"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestANodesDashboardHasItsKeysAndStartsWhenItIsAskedFor(t *testing.T) {
	etcd, ctx := Start(t), Context(t)
	t.Setenv("TENURE_ENDPOINTS", etcd.Endpoint())
	node := Must(tenure.Open(ctx, tenure.Config{Webhooks: webhook.Config{Keys: [][]byte{make([]byte, 32)}}, Admin: admin.Config{Writes: true}}))(t)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	Run(t, node.Run)
	Must(node.Jobs.Enqueue(ctx, scheduler.Job{Kind: "k"}))(t)

	c := Must(client.New(client.Config{Transport: httpapi.InProcess(node.Dashboard())}))(t)
	require.Len(t, Must(client.Call(ctx, c, api.JobsList.Operation, api.JobQuery{}))(t).Items, 1)
	secret := Must(client.Call(ctx, c, api.WebhooksCreate, api.WebhookSpec{Name: "w", Topic: "t", URL: "https://example.com/"}))(t).Secret
	for _, key := range etcd.Keys("/") {
		require.NotContains(t, etcd.Value(key), secret)
	}
}

func TestAnOpenThatFailsLeavesNothingBehind(t *testing.T) {
	etcd, ctx := Start(t), Context(t)
	_, err := tenure.Open(ctx, tenure.Config{Endpoints: []string{etcd.Endpoint()}, Jobs: scheduler.Config{Capacity: -1}})
	require.ErrorIs(t, err, store.ErrInvalid)
	require.ErrorContains(t, err, "Capacity")
	require.Empty(t, etcd.Leased())
	_, err = tenure.Open(ctx, tenure.Config{Endpoints: []string{etcd.Endpoint()}, Client: etcd.Client()})
	require.ErrorContains(t, err, "not both")
}
