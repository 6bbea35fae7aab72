package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/telemetry"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
)

// The jobs, batches and schedules that only dumps of format 2 and later have.
var (
	// A bill is worked before the dump too, and a reminder only after it.
	bill     = scheduler.NewKind[string]("bill").With(scheduler.Options{Queue: "billing"})
	reminder = scheduler.NewKind[string]("reminder").With(scheduler.Options{Queue: "billing"})
	// A haunted job has been given to a worker that never answers.
	haunted = scheduler.NewKind[string]("haunted").With(scheduler.Options{Queue: "haunted"})

	forever       = scheduler.Retention{Age: century}
	billingConfig = scheduler.QueueConfig{
		Dedup: century, KeepSucceeded: forever, KeepFailed: forever, KeepSucceededBytes: 1000, KeepFailedBytes: 1 << 20,
		TenantDefaults: scheduler.TenantConfig{Weight: 2, Concurrency: 50, MaxBacklog: 400},
	}
	acme     = scheduler.TenantConfig{Weight: 3, Concurrency: 2, Rate: 0.001, Burst: 2, MaxBacklog: 2}
	holidays = scheduler.Calendar{Dates: []string{"2026-12-26"}, Ranges: []scheduler.TimeRange{{From: taken.AddDate(1, 0, 0), To: taken.AddDate(1, 0, 2)}}}
	// The tick of the 26th fires a day early.
	payday = scheduler.Schedule{
		Name: "payday", Cron: "0 20 26 * ? *", Dialect: scheduler.DialectAWS, Zone: "UTC", Calendar: "holidays", Blocked: scheduler.BlockedPrevious,
		Missed: scheduler.MissedAll, Overlap: scheduler.OverlapAllow,
		Job: bill.Job("payday").With(scheduler.Options{Tenant: "staff", ExpiresAfter: century}),
	}
	large = strings.Repeat("x", 2000)
)

// fillSchedules comes before the shop's clock moves.
func (s *shop) fillSchedules(t *testing.T, etcd *Etcd) {
	ctx, queue := Context(t), s.jobs.Queue("billing")
	drifted := scheduler.Schedule{Name: "drifted", Cron: "@every 12h", Overlap: scheduler.OverlapReplaceIdle, Job: reminder.Job("drifted")}
	require.NoError(t, s.jobs.PutSchedule(ctx, drifted))
	fast := Must(scheduler.New(etcd.Store("fast"), scheduler.Config{Clock: schedulertest.NewClock(taken.AddDate(0, 1, 0))}))(t)
	stop := Run(t, fast.Run)
	Until(t, "a node with a fast clock has moved a schedule on", func() bool { return Must(queue.Schedule("drifted").Get(ctx))(t).Status.Ticks > 0 })
	require.NoError(t, stop())

	require.NoError(t, errors.Join(
		queue.Configure(ctx, billingConfig),
		queue.Calendar("holidays").Put(ctx, holidays),
		s.jobs.PutSchedule(ctx, payday),
		s.own(t, payday),
		scheduler.Handle(s.jobs, bill, func(_ context.Context, _ *scheduler.Attempt, args string) error {
			if strings.HasPrefix(args, "bad") {
				return scheduler.Permanent(errors.New("declined"))
			}
			return nil
		})))
}

func (s *shop) enqueue(t *testing.T, job scheduler.Job, o scheduler.Options) scheduler.JobRef {
	return Must(s.jobs.Enqueue(Context(t), job.With(o)))(t).JobRef
}

func (s *shop) fillFlowControl(t *testing.T) {
	ctx, queue := Context(t), s.jobs.Queue("billing")
	require.NoError(t, errors.Join(queue.Tenant("acme").Configure(ctx, acme), queue.Tenant(oddName).Pause(ctx)))
	Must(s.enqueue(t, bill.Job("used the rate"), scheduler.Options{Tenant: "acme"}).Wait(ctx))(t)
	s.enqueue(t, reminder.Job("acme 1"), scheduler.Options{Tenant: "acme"})
	s.enqueue(t, reminder.Job("acme 2"), scheduler.Options{Tenant: "acme"})
	s.enqueue(t, reminder.Job("paused tenant"), scheduler.Options{Tenant: oddName})

	traced := telemetry.Resume(ctx, "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")
	Must(s.jobs.Enqueue(traced, reminder.Job("unique").With(scheduler.Options{UniqueKey: "sync", OnFailure: new(shipment.Job("never"))})))(t)
	s.enqueue(t, reminder.Job("unique args"), scheduler.Options{UniqueArgs: true})
	s.enqueue(t, reminder.Job("replaced"), debounced)
	s.enqueue(t, reminder.Job("expired"), scheduler.Options{ID: "expired", ExpiresAfter: time.Second})
	onExpiry := reminder.Job("on expiry").With(scheduler.Options{
		Tenant: "staff", ExpiresAt: taken.Add(century), UniqueKey: "told", OnCancel: new(reminder.Job("never").With(debounced)),
	})
	s.enqueue(t, reminder.Job("will expire"), scheduler.Options{ID: "will expire", ExpiresAfter: time.Hour, OnFailure: &onExpiry})
	onCancel := reminder.Job("on cancel").With(scheduler.Options{After: time.Nanosecond})
	s.enqueue(t, reminder.Job("to cancel"), scheduler.Options{ID: "to cancel", OnCancel: &onCancel})

	Must(s.enqueue(t, bill.Job("bad"+large), scheduler.Options{ID: "large"}).Wait(ctx))(t)
	trimmed := s.enqueue(t, bill.Job(large), scheduler.Options{ID: "trimmed"})
	Until(t, "a job is trimmed, a tenant is full, and two schedules have fired", func() bool {
		return Must(trimmed.Get(ctx))(t).Trimmed && Must(queue.Tenant("acme").Get(ctx))(t).Full &&
			Must(queue.Schedule(payday.Name).Get(ctx))(t).Status.LastOutcome == scheduler.Succeeded &&
			Must(queue.Schedule("drifted").Get(ctx))(t).Status.Ticks > 1
	})
}

var debounced = scheduler.Options{Debounce: time.Hour, DebounceMax: century, DebounceKey: "doc"}

func (s *shop) fillBatches(t *testing.T) {
	ctx, queue := Context(t), s.jobs.Queue("billing")
	add := func(batch string, jobs ...scheduler.Job) scheduler.BatchRef {
		for _, job := range jobs {
			s.enqueue(t, job, scheduler.Options{Batch: batch})
		}
		return queue.Batch(batch)
	}
	followUps := func(batch string) scheduler.BatchOptions {
		return scheduler.BatchOptions{
			Then: new(reminder.Job(batch + " ended")), OnSuccess: new(reminder.Job(batch + " succeeded")), OnFailure: new(reminder.Job(batch + " failed")),
		}
	}
	require.NoError(t, errors.Join(
		queue.Batch("open").Open(ctx, scheduler.BatchOptions{OpenFor: century, CancelOnFailure: true}),
		queue.Batch("forgotten").Open(ctx, scheduler.BatchOptions{OpenFor: time.Second}),
		add("closed", bill.Job("member"), reminder.Job("member of closed")).Close(ctx, followUps("closed")),
		add("cancelled", reminder.Job("never")).Cancel(ctx),
		add("blocked", bill.Job("member")).Close(ctx, scheduler.BatchOptions{Then: new(reminder.Job("never").With(scheduler.Options{ID: "large"}))}),
		add("mixed", bill.Job("member"), bill.Job("bad"), reminder.Job("never").With(scheduler.Options{ExpiresAfter: time.Second})).Close(ctx, followUps("mixed")),
		add("retried", bill.Job("member"), reminder.Job("member of retried").With(scheduler.Options{ID: "dropped"})).Close(ctx, followUps("retried")),
		queue.Job("dropped").Cancel(ctx)))
	add("open", reminder.Job("member of open"))

	s.clock.Advance(time.Second)
	for _, batch := range []string{"forgotten", "cancelled", "blocked", "mixed", "retried"} {
		Must(queue.Batch(batch).Wait(ctx))(t)
	}
	Must(queue.Batch("retried").Retry(ctx))(t)
}

// fillNotes plays a worker that reads none of its notes, so that every kind of note is in the dump.
func (s *shop) fillNotes(t *testing.T, etcd *Etcd) {
	ctx := Context(t)
	putOnLease := func(key, value string) {
		lease := Must(etcd.Client().Grant(ctx, int64(2*Patience.Seconds())))(t).ID
		Must(etcd.Client().Put(ctx, key, value, clientv3.WithLease(lease)))(t)
	}
	join := func(id string) string {
		key := "/tenure/queues/haunted/workers/" + id + "/"
		putOnLease(key, `{"node":"ghost","kinds":["haunted"],"capacity":5,"ahead":5,"format":2}`)
		return key
	}
	awaitRunning := func(job scheduler.JobRef, lost int) {
		Until(t, "the ghost has the job", func() bool {
			info := Must(job.Get(ctx))(t)
			return info.State == scheduler.Running && info.Lost == lost
		})
	}
	isolated := s.enqueue(t, haunted.Job("isolated"), scheduler.Options{MaxLost: 2})
	first := join("ghost.1")
	awaitRunning(isolated, 0)
	etcd.RevokeLeaseOf(first)
	second := join("ghost.2")
	awaitRunning(isolated, 1)
	cancelled := s.enqueue(t, haunted.Job("never"), scheduler.Options{})
	awaitRunning(cancelled, 0)
	require.NoError(t, cancelled.Cancel(ctx))

	notes := len(etcd.Keys(second))
	etcd.Delete("/tenure/elections/@tenure.queues/haunted/")
	Until(t, "a new leader has reminded the ghost", func() bool { return len(etcd.Keys(second)) > notes })
	putOnLease("/tenure/allowance", "1000000000")
}

func (s *shop) readBilling(t *testing.T, format int) {
	ctx, queue := Context(t), s.jobs.Queue("billing")
	require.Equal(t, billingConfig, Must(queue.Get(ctx))(t).Config)
	require.Equal(t, scheduler.TenantInfo{Queue: "billing", Name: "acme", Config: acme, Full: true}, Must(queue.Tenant("acme").Get(ctx))(t))
	require.True(t, Must(queue.Tenant(oddName).Get(ctx))(t).Paused)
	require.Equal(t, holidays, Must(queue.Calendar("holidays").Get(ctx))(t).Calendar)
	require.Equal(t, payday, Must(queue.Schedule(payday.Name).Get(ctx))(t).Schedule)
	require.Equal(t, scheduler.Expired, Must(queue.Job("expired").Get(ctx))(t).State)
	for _, stretch := range Must(queue.Schedule("drifted").Get(ctx))(t).Recent {
		require.False(t, stretch.Last.Before(stretch.First), "ticks from either side of a clock's jump are in one stretch")
	}
	require.True(t, Must(queue.Job("trimmed").Get(ctx))(t).Trimmed)

	_, err := s.jobs.Enqueue(ctx, reminder.Job("never").With(scheduler.Options{Tenant: "acme"}))
	require.ErrorIs(t, err, scheduler.ErrTenantFull)
	_, err = s.jobs.Enqueue(ctx, reminder.Job("never").With(scheduler.Options{Batch: "closed"}))
	require.ErrorIs(t, err, scheduler.ErrBatchClosed)
	outcome := func(args string, o scheduler.Options) store.Outcome {
		return Must(s.jobs.Enqueue(ctx, reminder.Job(args).With(o)))(t).Outcome
	}
	require.Equal(t, store.Duplicate, outcome("never", scheduler.Options{UniqueKey: "sync"}))
	require.Equal(t, store.Duplicate, outcome("unique args", scheduler.Options{UniqueArgs: true}))
	require.Equal(t, store.Replaced, outcome("debounced", debounced))

	batch := func(name string) scheduler.BatchInfo { return Must(queue.Batch(name).Get(ctx))(t) }
	withoutItsFollowUp := scheduler.BatchFailed
	if format == 2 {
		withoutItsFollowUp = scheduler.BatchSucceeded
	}
	for name, state := range map[string]scheduler.BatchState{
		"open": scheduler.BatchOpen, "closed": scheduler.BatchClosed, "retried": scheduler.BatchClosed, "blocked": withoutItsFollowUp,
		"mixed": scheduler.BatchFailed, "forgotten": scheduler.BatchFailed, "cancelled": scheduler.BatchCancelled,
	} {
		require.Equal(t, state, batch(name).State, name)
	}
	require.True(t, batch("forgotten").TimedOut)
	require.True(t, batch("open").CancelOnFailure)
	require.Contains(t, batch("blocked").Problem, "large")
}

// A tally is the work that was done after a dump was loaded.
type tally struct {
	mu   sync.Mutex
	done []string
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done = append(t.done, what)
}

func (t *tally) list() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return append([]string(nil), t.done...)
}

// finishBilling comes after the shop's clock has moved on by two days.
func (s *shop) finishBilling(t *testing.T) {
	var ran tally
	handle := func(_ context.Context, job *scheduler.Attempt, args string) error {
		if job.Schedule() != "" {
			args += job.ScheduledAt().Format(" Jan 2 15:04")
		}
		if batch, ok := job.EndedBatch(); ok && batch.Name == "mixed" {
			args += fmt.Sprintf(" %d/%d/%d", batch.Succeeded, batch.Failed, batch.Expired)
		}
		ran.add(args)
		return nil
	}
	ctx, queue := Context(t), s.jobs.Queue("billing")
	require.NoError(t, errors.Join(
		queue.Job("to cancel").Cancel(ctx),
		queue.Tenant(oddName).Resume(ctx),
		queue.Batch("open").Close(ctx, scheduler.BatchOptions{})))
	s.clock.Advance(time.Millisecond)
	stop := Run(t, s.jobs.Run)
	Until(t, "a schedule has replaced its job that waited", func() bool {
		return Must(queue.Schedule("drifted").Get(ctx))(t).Status.Next.After(s.clock.Now())
	})
	for _, kind := range []scheduler.Kind[string]{bill, reminder, haunted} {
		require.NoError(t, scheduler.Handle(s.jobs, kind, handle))
	}
	want := []string{
		"acme 1", "acme 2", "paused tenant", "unique", "unique args", "debounced", "on expiry", "on cancel", "isolated",
		"member of open", "member of closed", "closed ended", "closed succeeded", "mixed ended 1/1/1", "mixed failed 1/1/1",
		"member of retried", "retried ended", "retried failed", "retried succeeded",
		"drifted Dec 28 00:00", "drifted Jan 25 12:00", // the second is the job that the fast clock made
	}
	Until(t, "nothing is unfinished", func() bool {
		counts := Must(queue.Counts(ctx))(t).States
		return len(ran.list()) >= len(want) && counts[scheduler.Scheduled]+counts[scheduler.Ready]+counts[scheduler.Running] == 0
	})
	require.Equal(t, scheduler.BatchSucceeded, Must(queue.Batch("open").Wait(ctx))(t).State)
	require.NoError(t, stop())
	require.ElementsMatch(t, want, ran.list())
	require.Equal(t, scheduler.Expired, Must(queue.Job("will expire").Get(ctx))(t).State)
}

// own applies a stored schedule again, in the name of an owner.
func (s *shop) own(t *testing.T, schedule scheduler.Schedule) error {
	handler := Must(admin.New(s.st, admin.Config{Writes: true}))(t)
	c := Must(client.New(client.Config{Transport: httpapi.InProcess(handler)}))(t)
	file := Must(json.Marshal(map[string][]api.ScheduleSpec{"schedules": {bind.Out[api.ScheduleSpec](schedule)}}))(t)
	_, err := client.Call(Context(t), c, api.Apply, api.Manifest{Text: string(file), Owner: "ops"})
	return err
}
