package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
)

func TestMain(m *testing.M) { Main(m) }

func TestNobodysFloodPushesOutAnothersChanges(t *testing.T) {
	trail, ctx := New((*kv.DB)(Start(t).Store("a"))), Context(t)
	trail.keep = keep{age: time.Hour, changes: 5, ofOneActor: 2, refusals: 1}
	cancel := func(actor, job string) {
		_, change := trail.Begin(ctx, api.AuditEntry{Actor: actor, Operation: "jobs/cancel", Record: job})
		change.End(0, nil)
	}
	cancel("ann", "first")
	for i := range 10 {
		cancel("flood", fmt.Sprint(i))
		trail.Refuse(api.AuditEntry{Actor: "stranger", Record: fmt.Sprint("try ", i)}, &api.Error{Code: api.Forbidden})
	}
	records := func() (all []string) {
		require.NoError(t, trail.Trim(ctx))
		for _, e := range Must(seq.Collect(trail.List(ctx, api.AuditQuery{}), 0))(t) {
			all = append(all, e.Record)
		}
		return all
	}
	require.Equal(t, []string{"try 9", "9", "8", "first"}, records())
	require.Equal(t, "ann", Must(trail.LastAct(ctx, "jobs", "", "first", 0))(t).Actor)
	require.Nil(t, Must(trail.LastAct(ctx, "jobs", "", "7", 0))(t))

	trail.keep.age = 0
	require.Empty(t, records())
}
