package migrate_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func TestMain(m *testing.M) { Main(m) }

// upgraded opens a store of format 2 with some keys.
func upgraded(t *testing.T, keys map[string]string) (*Etcd, *scheduler.Scheduler) {
	t.Parallel()
	etcd := Start(t)
	etcd.Put("/tenure/format", "2")
	for key, value := range keys {
		etcd.Put("/tenure/"+key, value)
	}
	jobs := Must(scheduler.New(etcd.Store("new"), scheduler.Config{}))(t)
	require.Empty(t, etcd.Keys("/migrating"))
	return etcd, jobs
}

func TestAUniqueKeyStaysWithItsTenant(t *testing.T) {
	_, jobs := upgraded(t, map[string]string{
		"queues/default/jobs/old": `{"kind":"sync","state":"pending","tenant":"acme","unique":"k"}`,
		"claims/default/unique/k": `{"job":"old"}`,
	})
	enqueue := func(tenant string) scheduler.Receipt {
		return Must(jobs.Enqueue(Context(t), scheduler.Job{Kind: "sync"}.With(scheduler.Options{UniqueKey: "k", Tenant: tenant})))(t)
	}
	require.Equal(t, "old", enqueue("acme").ID)
	require.Equal(t, store.Stored, enqueue("other").Outcome)
	require.NoError(t, jobs.Queue("").Job("old").Cancel(Context(t)))
	require.Equal(t, store.Stored, enqueue("acme").Outcome)
}

func TestARunWhoseUndoHadFailedOwesIt(t *testing.T) {
	const failedRun = `{"kind":"order","state":"failed","run":{}}`
	_, jobs := upgraded(t, map[string]string{
		"queues/default/jobs/owing":         failedRun,
		"jobs/default/owing/~steps/refund":  `{"kind":"undo","state":"failed","seq":2,"ending":"cancelled"}`,
		"queues/default/jobs/undone":        failedRun,
		"jobs/default/undone/~steps/refund": `{"kind":"undo","state":"succeeded","seq":2,"ending":"failed"}`,
	})
	require.ErrorContains(t, jobs.Queue("").Job("owing").Delete(Context(t)), "may owe an undo")
	require.NoError(t, jobs.Queue("").Job("undone").Delete(Context(t)))
}

func TestAWaitingRunIsWokenToRecordItsUndos(t *testing.T) {
	etcd, _ := upgraded(t, map[string]string{"queues/default/jobs/r": `{"kind":"order","state":"pending","run":{"parked":true}}`})
	require.Equal(t, []string{"/tenure/queues/default/wakes/r"}, etcd.Keys("/wakes/"))
}
