package dispatch

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// A new leader lists the jobs before the workers.
func TestABlockedRunThatIsBeingAttemptedStaysWithItsWorker(t *testing.T) {
	d := New(0)
	run := &schema.RunState{Blocked: &schema.Block{Token: 1}}
	d.SetJob(schema.Job{ID: "run", Revision: 3, Record: schema.Record{Kind: "order", State: schema.Running, Worker: "w", Run: run}})
	d.SetWorker(schema.Worker{ID: "w", Revision: 2, Offer: schema.Offer{Kinds: []string{"order"}, Capacity: 1}})
	require.Empty(t, d.orphans)
	require.True(t, d.workers["w"].alive)
}
