package workflow_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

// Whatever is stored as a run's step, notes or signal, the run comes to rest and can be cancelled by force.
func FuzzStoredRun(f *testing.F) {
	etcd := Start(f)
	jobs := Must(scheduler.New(etcd.Store("a"), scheduler.Config{}))(f)
	require.NoError(f, workflow.Handle(jobs, flow, func(ctx context.Context, r run, _ int) (int, error) {
		r.Undo(ctx, "undo", func(context.Context, step) error { return nil })
		if _, err := workflow.Do(ctx, r, "do", func(context.Context, step) (int, error) { return 1, nil }); err != nil {
			return 0, err
		}
		if _, err := poke.Receive(ctx, r, "signal", 0); err != nil {
			return 0, err
		}
		return workflow.Call[int](ctx, r, "child", plain.Job(0))
	}))
	Run(f, jobs.Run)
	keys := []string{"~steps/do", "~steps/undo", "~steps/signal", "~steps/child", "~steps/tenure:notes", "~inbox/nonce"}
	for i := range keys {
		for _, value := range []string{
			`{"kind":"do","state":"succeeded","seq":-1,"result":"text"}`, `{"kind":"child","state":"pending","seq":1}`,
			`{"kind":"signal","state":"succeeded","seq":2}`, `{"notes":{"pass":-1,"void":[2,1],"undoing":"pending"}}`, `{"name":"poke","payload":1}`, "{",
		} {
			f.Add(uint8(i), value)
		}
	}
	runs := 0
	f.Fuzz(func(t *testing.T, key uint8, value string) {
		runs++
		ctx, id := Context(t), fmt.Sprint(runs)
		Must(etcd.Client().Put(ctx, "/tenure/jobs/default/"+id+"/"+keys[int(key)%len(keys)], value))(t)
		job := Must(jobs.Enqueue(ctx, flow.Job(0).With(options{ID: id, MaxAttempts: 1})))(t).JobRef
		var state scheduler.State
		Until(t, "the run has come to rest", func() bool {
			state = Must(job.Get(ctx))(t).State
			return state != scheduler.Ready && state != scheduler.Running
		})
		_, _ = workflow.Get(ctx, job)
		if !state.Final() {
			_ = workflow.ForceCancel(ctx, job) // which may fail to find the children
			require.True(t, Must(job.Get(ctx))(t).State.Final())
		}
	})
}
