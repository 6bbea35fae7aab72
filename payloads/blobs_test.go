package payloads_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/archive"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// A blob outlives its last name by a second and a pass, and passes are an eighth of that apart.
const passesToCollect = 12

func TestABlobLivesAsLongAsAnythingNamesIt(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		for _, place := range []string{"blobs", "archive"} {
			t.Run(place, func(t *testing.T) {
				t.Parallel()
				db := kind.New(t)
				cfg := store.PayloadConfig{KeepBlobs: time.Second}
				count := func() int { return db.Count(t, "tenure_blobs WHERE name <> 'ledger'") }
				if place == "blobs" {
					blobs := newDisk(t)
					cfg.Blobs = blobs
					count = func() int { return len(blobs.files()) }
				}
				n := newNode(t, Start(t), cfg).withArchive(db, archive.Config{}).run()
				require.NoError(t, n.queue.Configure(n.ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1}, Dedup: time.Nanosecond}))
				content := text(large)

				archived := n.enqueue(echo.Job(content), scheduler.Options{})
				n.echoes(archived, content)
				n.finish(echo.Job("small"), scheduler.Options{})
				Until(t, "it has left etcd", func() bool { return len(n.etcd.Keys(archived.ID)) == 0 })
				require.NoError(t, n.jobs.PutSchedule(n.ctx, scheduler.Schedule{Name: "s", Cron: "@yearly", Job: echo.Job(content)}))
				waiting := n.enqueue(echo.Job("small"), scheduler.Options{ID: "taken", After: time.Hour, OnCancel: new(echo.Job(content).With(scheduler.Options{ID: "next"}))})
				n.publish("t", "e", content)
				const named = 5
				_, err := n.st.Commit(n.ctx, n.jobs.EnqueueWrite(echo.Job(content).With(scheduler.Options{ID: "taken"})))
				require.ErrorIs(t, err, store.ErrExists)
				require.Equal(t, named+1, count(), "that of the failed commit is kept at first")

				Until(t, "it is collected", func() bool { return count() == named })
				n.passes(place, passesToCollect)
				require.Equal(t, named, count())
				n.echoes(archived, content)
				n.echoes(Must(n.queue.Schedule("s").Trigger(n.ctx))(t).JobRef, content)
				require.NoError(t, waiting.Cancel(n.ctx))
				n.echoes(n.queue.Job("next"), content)

				require.NoError(t, n.queue.Schedule("s").Delete(n.ctx))
				Must(n.queue.Purge(n.ctx, scheduler.Filter{Kind: echo.Name()}))(t)
				require.NoError(t, n.hooks.Topic("t").Delete(n.ctx))
				Until(t, "all are collected", func() bool { return count() == 0 })
				require.Zero(t, db.Count(t, "tenure_blob_names"))
				require.Zero(t, db.Count(t, "tenure_tallies WHERE sort = 'blobs'"))
			})
		}
	})
}

func TestAWriterThatIsSlowerThanTheCollectorStoresItsBlobAgain(t *testing.T) {
	t.Parallel()
	blobs := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: blobs, KeepBlobs: time.Second}).run()
	blobs.afterPut.Store(new(func(name string) {
		if isBlob(name) && blobs.afterPut.Swap(nil) != nil {
			Until(t, "its blob is collected", func() bool { return len(blobs.files()) == 0 })
		}
	}))
	content := text(large)
	n.echoes(n.enqueue(echo.Job(content), scheduler.Options{}), content)
}

func TestACopyOfAClusterCollectsNothingOfThePlaceThatTheyShare(t *testing.T) {
	t.Parallel()
	blobs := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: blobs, KeepBlobs: time.Second})
	blobs.afterPut.Store(new(func(name string) {
		if strings.HasSuffix(name, "/ledger") { // the other's pass comes after each of ours
			ledger := Must(blobs.Blobs.Get(n.ctx, name))(t)
			assert.NoError(t, blobs.Blobs.Put(n.ctx, name, bytes.Replace(ledger, []byte(`"id":"`), []byte(`"id":"other`), 1)))
		}
	}))
	require.NoError(t, n.enqueue(echo.Job(text(large)), scheduler.Options{}).Delete(n.ctx))
	n.run().passes("blobs", passesToCollect)
	require.Len(t, blobs.files(), 1)

	blobs.afterPut.Store(nil)
	Until(t, "it is collected once the other has stopped", func() bool { return len(blobs.files()) == 0 })
}

func TestABlobThatIsMissingOrAlteredIsFoundOut(t *testing.T) {
	t.Parallel()
	blobs := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: blobs})
	content := text(large)
	job := n.enqueue(echo.Job(content), scheduler.Options{})
	file := blobs.files()[0]
	whole := Must(os.ReadFile(file))(t)
	n.run()
	n.echoes(job, content)

	altered := slices.Clone(whole)
	altered[len(altered)/2]++
	require.NoError(t, os.WriteFile(file, altered, 0o600))
	require.NoError(t, job.RunAgain(n.ctx))
	info := Must(job.Wait(n.ctx))(t)
	require.Contains(t, info.Errors[0].Text, "has been altered")
	require.ErrorIs(t, info.Omitted, store.ErrCorrupt)
	_, err := n.jobs.Enqueue(n.ctx, info.With(scheduler.Options{ID: "copy"}))
	require.ErrorIs(t, err, store.ErrCorrupt, "it is not enqueued without its arguments")

	require.NoError(t, os.Remove(file))
	require.NoError(t, job.Retry(n.ctx))
	require.Contains(t, Must(job.Wait(n.ctx))(t).Errors[1].Text, "is missing")
	require.EqualValues(t, 1, n.ran.Load())

	require.NoError(t, os.WriteFile(file, whole, 0o600))
	require.NoError(t, job.Retry(n.ctx))
	n.echoes(job, content)
}

func TestAStoreThatIsDownDelaysOnlyWhatNeedsIt(t *testing.T) {
	test := func(t *testing.T, n *node, lacks string, setDown func(bool)) {
		content := text(large)
		r := n.subscribe(webhook.Spec{Name: "w", Topic: "t", MaxAttempts: 1})
		job := n.enqueue(echo.Job(content), scheduler.Options{})
		n.publish("t", "", content)
		setDown(true)
		n.run()
		want := []scheduler.UnreadableJobs{{Kind: "echo", Lacks: lacks, Count: 1}}
		Until(t, "nobody can read it", func() bool { return slices.Equal(n.unreadable(), want) })
		require.Contains(t, Must(job.Why(n.ctx))(t).Reason, "they lack "+lacks)
		require.NotEmpty(t, n.status().Lacks)

		n.echoes(n.enqueue(echo.Job("small"), scheduler.Options{}), "small")
		require.Equal(t, scheduler.Failed, n.finish(echo.Job(text(100<<10)+"fail"), scheduler.Options{}).State, "what fits in etcd goes there")
		_, err := n.jobs.Enqueue(n.ctx, echo.Job(content))
		require.ErrorIs(t, err, store.ErrNoBlobs)

		setDown(false)
		n.echoes(job, content) // with its one attempt
		require.True(t, Receive(t, r.got) == content)
	}
	t.Run("unmounted", func(t *testing.T) {
		t.Parallel()
		blobs := newDisk(t)
		away := filepath.Join(t.TempDir(), "away")
		test(t, newNode(t, Start(t), store.PayloadConfig{Blobs: blobs}), "the blob store", func(down bool) {
			if down {
				require.NoError(t, os.Rename(blobs.dir, away))
			} else {
				require.NoError(t, os.Rename(away, blobs.dir))
			}
		})
	})
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		db := kind.New(t)
		test(t, newNode(t, Start(t), store.PayloadConfig{}).withArchive(db, archive.Config{}), "the archive", func(down bool) {
			map[bool]func(){true: db.Fail, false: db.Mend}[down]()
		})
	})
}

func TestFinishedWorkSitsOutAShortOutage(t *testing.T) {
	t.Parallel()
	blobs := newDisk(t)
	n := newNode(t, Start(t), store.PayloadConfig{Blobs: blobs})
	var calls atomic.Int64
	produce := func() string {
		calls.Add(1)
		blobs.down.Store(true)
		return text(large)
	}
	require.NoError(t, workflow.Handle(n.jobs, agent, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		_, err := workflow.Do(ctx, run, "tool", func(context.Context, *workflow.Step) (string, error) { return produce(), nil })
		if err != nil {
			return "", err
		}
		return produce(), nil
	}))
	run := n.run().enqueue(agent.Job(""), scheduler.Options{MaxAttempts: 1})
	for outages := range 2 {
		Until(t, "it has met the outage", func() bool { return n.logs.FilterMessageSnippet("cannot reach").Len() > outages })
		blobs.down.Store(false)
	}
	require.Len(t, Must(agent.Wait(n.ctx, run))(t), large)
	require.EqualValues(t, 2, calls.Load())
}

func TestAProcessWithoutTheStoresBlobsLeavesSuchWorkToOneThatHasThem(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	able := newNode(t, etcd, store.PayloadConfig{Blobs: newDisk(t)})
	content := text(large)
	r := able.subscribe(webhook.Spec{Name: "w", Topic: "t", MaxAttempts: 1})
	able.publish("t", "", content)
	job := able.enqueue(echo.Job(content), scheduler.Options{})

	none := newNode(t, etcd, store.PayloadConfig{}).run()
	wrong := newNode(t, etcd, store.PayloadConfig{Blobs: newDisk(t)}).run()
	for _, n := range []*node{none, wrong} {
		_, err := n.jobs.Enqueue(n.ctx, echo.Job(content))
		require.ErrorIs(t, err, store.ErrNoBlobs)
		require.ErrorIs(t, Must(n.queue.Job(job.ID).Get(n.ctx))(t).Omitted, store.ErrNoBlobs)
	}
	require.Contains(t, wrong.status().Lacks[0], "is not where this store keeps its blobs")
	// These arguments fit in etcd, and the result does not.
	grows := none.enqueue(echo.Job(content[:100<<10]), scheduler.Options{})
	Until(t, "both wait", func() bool {
		return slices.Equal(able.unreadable(), []scheduler.UnreadableJobs{{Kind: "echo", Lacks: "the blob store", Count: 2}})
	})
	Until(t, "the webhook waits", func() bool { return Must(able.hooks.Webhook("w").Status(able.ctx))(t).Blocked != "" })

	able.run()
	able.echoes(job, content)
	able.echoes(grows, content[:100<<10])
	require.True(t, Receive(t, r.got) == content)
}

func TestTheArchiveCountsItsBlobsAndIsNotLetGoWhileWorkNeedsThem(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, kind sqltest.Kind) {
		n := newNode(t, Start(t), store.PayloadConfig{}).withArchive(kind.New(t), archive.Config{MaxBytes: 4 << 20}).run()
		n.finish(echo.Job(text(large)), scheduler.Options{})
		Until(t, "its size has both blobs", func() bool { return Must(archive.StatusOf(n.ctx, n.st))(t).Bytes > large })

		for range 6 {
			n.enqueue(echo.Job(text(large)), scheduler.Options{Queue: "later", After: time.Hour})
		}
		err := archive.Detach(n.ctx, n.st)
		require.ErrorIs(t, err, archive.ErrOwed)
		require.ErrorContains(t, err, "large payloads")

		Until(t, "it is full", func() bool { return n.status().Full })
		_, err = n.jobs.Enqueue(n.ctx, echo.Job(text(large)))
		require.ErrorIs(t, err, store.ErrNoBlobs)
		content := text(100 << 10)
		n.echoes(n.enqueue(echo.Job(content), scheduler.Options{}), content) // work can still finish
	})
}
