package e2e_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/lease"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

// The backup has the node's leases and election keys, so nothing else tells it.
func TestRestoreWithoutARevisionBumpIsReportedAndRecoveredFrom(t *testing.T) {
	t.Parallel()
	dir, backup, crm := t.TempDir(), t.TempDir(), newReceiver(t)
	etcd := StartWith(t, embedded.Config{Dir: dir})
	core, errorLog := observer.New(zap.ErrorLevel)
	n := newNode(t, etcd, store.Config{Logger: zap.New(core)}).pay(t, func(context.Context) error { return nil }).run(t)
	hook, mirror := crm.subscribe(t, n), n.ledger.Mirror(nil)
	Run(t, mirror.Run)
	term := Must(election.New(n.st, "billing").Campaign(Context(t)))(t)
	work := func(jobs int, total int64) {
		n.enqueue(t, jobs)
		Until(t, "all is delivered and mirrored", func() bool {
			return Must(hook.Status(Context(t)))(t).Cursor == total && len(mirror.List()) == int(total)
		})
	}
	restart := func(on string, meanwhile func()) {
		n.link.Cut()
		require.NoError(t, etcd.Close())
		meanwhile()
		etcd = StartWith(t, embedded.Config{Dir: on})
		n.link.Retarget(etcd.Endpoint())
		n.link.Mend()
	}

	work(2, 2)
	restart(dir, func() { require.NoError(t, os.CopyFS(backup, os.DirFS(dir))) })
	for range 200 {
		etcd.Put("/other", "")
	}
	work(5, 7)
	require.NoError(t, term.Context().Err(), "a plain restart is no restore")
	require.Zero(t, errorLog.Len())

	restart(backup, func() {})
	Receive(t, term.Context().Done())
	require.ErrorIs(t, context.Cause(term.Context()), lease.ErrLost)
	require.ErrorContains(t, context.Cause(term.Context()), "restored")
	work(1, 3)
	require.Equal(t, 1, errorLog.FilterMessageSnippet("revision went backwards").Len())
	require.NoError(t, n.stop())
}
