package e2e_test

import (
	"bytes"
	"context"
	"flag"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

var dumpTo = flag.String("dump", "", "write a dump of today's format to this new file")

// The dumps in testdata are what releases have stored. Never edit or remove one.
func TestStoredWorkIsFinished(t *testing.T) {
	t.Parallel()
	paths := Must(filepath.Glob("../../testdata/format-*.tsv"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			finish(t, string(Must(os.ReadFile(path))(t)))
		})
	}
}

// A field or a kind of key that no dump has could be renamed without any test noticing.
func TestDumpsHaveEveryFieldAndKey(t *testing.T) {
	t.Parallel()
	read := func(patterns ...string) (text string) {
		for _, pattern := range patterns {
			for _, path := range Must(filepath.Glob(pattern))(t) {
				if !strings.HasSuffix(path, "_test.go") {
					text += string(Must(os.ReadFile(path))(t))
				}
			}
		}
		return text
	}
	dumps := read("../../testdata/*.tsv")
	source := read("../jobs/schema/*.go", "../hooks/schema/*.go", "../kv/*.go", "../base/keyring/*.go", "../../store/*.go")
	excused := []string{
		"previous", "previous_until", "earlier", "user", "client_secret", // are in the dumps, but sealed
		"offers",                                 // is on the lease of a process that delivers webhooks
		"gateway",                                // is on the lease of a remote worker
		"clock",                                  // takes a wall clock that is wrong
		"adopted",                                // takes a run that began in format 2
		"again",                                  // takes a retry of given-up events that ends badly
		"marks",                                  // takes a stream of a MiB
		"recalled",                               // is set only between a job's return from the archive and its retry
		"reopened", "stale", "redo", "unsettled", // are set only during a retry of a child
	}
	for _, name := range excused {
		assert.Regexp(t, `json:"`+name+`[,"]`, source, "a stored field has been renamed")
	}
	for _, tag := range regexp.MustCompile(`json:"([a-z_]+)`).FindAllStringSubmatch(source, -1) {
		assert.True(t, slices.Contains(excused, tag[1]) || strings.Contains(dumps, `"`+tag[1]+`":`), "no dump has the field %q", tag[1])
	}
	parts := regexp.MustCompile(`(?m)^\t\w+(?:Dir|Key|Part) += (?:runParts \+ )?"([^"]+)"`).FindAllStringSubmatch(read("../jobs/schema/keys.go"), -1)
	require.Greater(t, len(parts), 20)
	for _, part := range parts {
		assert.True(t, strings.Contains(dumps, "/"+part[1]) || strings.Contains(dumps, "/~"+part[1]), "no dump has a key with %q", part[1])
	}
}

func TestTodaysDumpIsFinished(t *testing.T) {
	t.Parallel()
	text := fill(t)
	finish(t, text)
	if *dumpTo != "" {
		require.NoFileExists(t, *dumpTo)
		require.NoError(t, os.WriteFile(*dumpTo, []byte(text), 0o600))
	}
}

// What the dumps were made from. Jobs go by a clock that is set by hand, and events are
// kept for a century, so that a dump does not age.
const (
	century   = 100 * 365 * 24 * time.Hour
	oddName   = "o-1/größe @100%"
	oldSecret = "whsec_dGhlIG9sZCBzZWNyZXQgb2YgYSB0ZXN0IHNob3A="
	newSecret = "whsec_dGhlIG5ldyBzZWNyZXQgb2YgYSB0ZXN0IHNob3A="
)

var (
	taken        = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)
	mail, letter = scheduler.NewKind[string]("mail"), scheduler.NewKind[string]("letter")
	mailConfig   = scheduler.QueueConfig{
		Concurrency: 8, Rate: 1000, Burst: 1000, MaxBacklog: 500, Dedup: century,
		KeepSucceeded: scheduler.Retention{Age: century, Count: 50}, KeepFailed: scheduler.Retention{Age: century, Count: 60},
	}
	scheduledOptions = scheduler.Options{
		Queue: scheduler.DefaultQueue, ID: "scheduled", At: taken.Add(48 * time.Hour), Priority: -3, Key: "bob", KeyLimit: 2,
		Timeout: time.Hour, MaxAttempts: 4, Backoff: time.Minute, MaxBackoff: 2 * time.Hour, MaxLost: 5,
	}
	nightly = scheduler.Schedule{
		Name: "nightly", Cron: "30 2 * * *", Zone: "Europe/Berlin", Job: mail.Job("tick").With(scheduler.Options{Queue: scheduler.DefaultQueue}),
		Start: taken, End: taken.Add(century), MaxTicks: 1000, Jitter: time.Second,
		Missed: scheduler.MissedAll, MaxMissed: 10, Overlap: scheduler.OverlapQueue,
	}
	hourly = scheduler.Schedule{Name: "hourly", Cron: "@every 1h", Job: mail.Job("never")}
	crm    = webhook.Spec{
		Name: "crm", Topic: "orders", URL: "http://ann:open-sesame@shop.example/crm", Types: []string{"order.*"}, Secret: oldSecret,
		Headers: http.Header{"X-Tenant": {"tenant-7"}}, Parallel: 1, Timeout: time.Minute, Rate: 1000, Window: 50, MaxAttempts: 1_000_000,
		MaxAge: century, Backoff: 50 * time.Millisecond, MaxBackoff: 100 * time.Millisecond, DisableAfter: century, MaxBacklog: 1000, AlertTopic: "alerts",
	}
)

// A shop is the process that fills a store, or the one that finishes its work. Its calls
// go to a proxy that answers them itself, so the stored URLs need no port.
type shop struct {
	st       *store.Store
	clock    *schedulertest.Clock
	jobs     *scheduler.Scheduler
	hooks    *webhook.Registry
	orders   *store.Collection[string]
	progress *store.Statuses[string, string]
	answer   func(*http.Request) (status int)

	answerPartner http.HandlerFunc
}

func newShop(t *testing.T, etcd *Etcd, now time.Time) *shop {
	return newShopOn(t, etcd.Store("shop"), now)
}

func newShopOn(t *testing.T, st *store.Store, now time.Time) *shop {
	s := &shop{st: st, clock: schedulertest.NewClock(now)}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "shop.") {
			w.WriteHeader(s.answer(r))
		} else {
			s.answerPartner(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	s.jobs = Must(scheduler.New(s.st, scheduler.Config{Clock: s.clock, Grace: time.Millisecond}))(t)
	s.hooks = Must(webhook.New(s.st, webhook.Config{Proxy: Must(url.Parse(proxy.URL))(t), Keys: [][]byte{bytes.Repeat([]byte("key!"), 8)}}))(t)
	s.orders = store.NewCollection[string](s.st, "orders")
	s.progress = store.NewStatuses[string](s.orders)
	return s
}

// finish takes over from a process that died, and left a dump.
func finish(t *testing.T, text string) { finishAfter(t, text, func(*Etcd) {}) }

// finishAfter first lets something else happen to the store.
func finishAfter(t *testing.T, text string, first func(*Etcd)) {
	etcd, expire := load(t, text)
	format := Must(strconv.Atoi(etcd.Value("/tenure/format")))(t)
	hasFormat2 := format >= 2
	require.Contains(t, strings.Join(etcd.Keys("/elections/"), " "), "/packer/")
	if format != kv.Format {
		expire() // or the store cannot be upgraded
	}
	first(etcd)
	s := newShop(t, etcd, taken.Add(15*time.Hour))
	s.readJobs(t)
	var partnerGot *tally
	if hasFormat2 {
		s.readBilling(t, format)
		partnerGot = s.receiveAsPartner(t)
	}
	expire()
	s.finishJobs(t)
	s.finishWebhooks(t)
	if hasFormat2 {
		s.finishBilling(t)
		s.finishRuns(t)
		s.finishPartners(t, partnerGot, format)
	}
	if format >= 3 {
		s.finishSales(t)
		s.finishCapped(t)
	}
	s.finishRecords(t)
	require.Empty(t, append(etcd.Keys("/records/"), etcd.Keys("/status/")...))
	require.NotContains(t, text, "open-sesame")
}

func (s *shop) readJobs(t *testing.T) {
	ctx, queue := Context(t), s.jobs.Queue("")
	get := func(id string) scheduler.JobInfo { return Must(queue.Job(id).Get(ctx))(t) }
	for id, state := range map[string]scheduler.State{
		"scheduled": scheduler.Scheduled, "retrying": scheduler.Scheduled, "ready": scheduler.Ready, "behind": scheduler.Ready,
		"running": scheduler.Running, "succeeded": scheduler.Succeeded, "failed": scheduler.Failed, "cancelled": scheduler.Cancelled,
	} {
		require.Equal(t, state, get(id).State, id)
	}
	require.Equal(t, scheduledOptions, get("scheduled").Options)
	require.JSONEq(t, `"sent"`, string(get("succeeded").Result))
	require.Equal(t, []scheduler.AttemptError{{Attempt: 1, At: s.clock.Now(), Node: "shop", Text: "no such address"}}, get("failed").Errors)
	require.Equal(t, letter.Name(), get("failed").OnFailure.Kind)
	require.Equal(t, mailConfig, Must(queue.Get(ctx))(t).Config)
	require.Equal(t, store.Duplicate, Must(s.jobs.Enqueue(ctx, mail.Job("").With(scheduler.Options{ID: "succeeded"})))(t).Outcome)

	schedule := Must(queue.Schedule(nightly.Name).Get(ctx))(t)
	require.Equal(t, nightly, schedule.Schedule)
	require.Equal(t, "shop", schedule.Owner)
	require.True(t, schedule.Status.Fresh)
	require.Equal(t, scheduler.Succeeded, get(schedule.Status.LastJob).State)
}

func (s *shop) finishJobs(t *testing.T) {
	var mu sync.Mutex
	var ran []string
	handle := func(_ context.Context, job *scheduler.Attempt, args string) error {
		mu.Lock()
		defer mu.Unlock()
		switch args {
		case "tick":
			args = job.ScheduledAt().Format("Jan 2 15:04")
		case "running":
			progress, err := scheduler.Progress[int](job)
			assert.NoError(t, err)
			assert.Equal(t, []int{7, 2}, []int{progress, job.Number()})
		case "behind":
			assert.Contains(t, ran, "running")
		}
		ran = append(ran, args)
		return nil
	}
	require.NoError(t, scheduler.Handle(s.jobs, mail, handle))
	require.NoError(t, scheduler.Handle(s.jobs, letter, handle))
	s.clock.Advance(49 * time.Hour)
	stop := Run(t, s.jobs.Run)
	ctx, held := Context(t), s.jobs.Queue("held")
	Until(t, "the jobs have succeeded", func() bool { return Must(s.jobs.Queue("").Counts(ctx))(t).States[scheduler.Succeeded] == 11 })
	require.True(t, Must(held.Get(ctx))(t).Paused)
	require.NoError(t, held.Resume(ctx))
	Must(held.Job("held").Wait(ctx))(t)
	require.NoError(t, stop())
	require.ElementsMatch(t, []string{
		"scheduled", "retrying", "ready", strings.Repeat("long ", 60), "follow-up", "running", "behind", "held", "Dec 27 01:30", "Dec 28 01:30",
	}, ran)
}

func (s *shop) finishWebhooks(t *testing.T) {
	var mu sync.Mutex
	got := map[string][]string{}
	s.answer = func(r *http.Request) int {
		payload, _ := io.ReadAll(r.Body)
		secrets := []string{oldSecret}
		if r.URL.Path == "/crm" {
			secrets = append(secrets, newSecret)
			user, password, _ := r.BasicAuth()
			assert.Equal(t, []string{"ann", "open-sesame", "tenant-7"}, []string{user, password, r.Header.Get("X-Tenant")})
		}
		for _, secret := range secrets {
			verifier, _ := standardwebhooks.NewWebhook(secret)
			assert.NoError(t, verifier.Verify(payload, r.Header))
		}
		want := r.Header.Get("Tenure-Event-Number")
		assert.Equal(t, []string{"order " + want, "e-" + want, "text/plain"}, []string{string(payload), r.Header.Get("Webhook-Id"), r.Header.Get("Content-Type")})
		mu.Lock()
		defer mu.Unlock()
		got[r.URL.Path[1:]] = append(got[r.URL.Path[1:]], want)
		return http.StatusNoContent
	}
	ctx, impatient := Context(t), s.hooks.Webhook("impatient")
	require.False(t, Must(s.hooks.WouldChange(ctx, crm))(t))
	status := Must(s.hooks.Webhook(crm.Name).Status(ctx))(t)
	require.Equal(t, []int64{1, 5}, []int64{status.Cursor, status.Lag})
	require.Equal(t, http.StatusInternalServerError, status.Attempts[len(status.Attempts)-1].Code)
	require.NotEmpty(t, Must(s.hooks.Webhook("gone").Get(ctx))(t).Disabled)
	require.True(t, Must(s.hooks.Webhook("paused").Get(ctx))(t).Paused)
	require.EqualValues(t, 3, Must(s.hooks.Topic("trimmed").Get(ctx))(t).First)
	require.Equal(t, store.Duplicate, Must(s.hooks.Publish(ctx, event("trimmed", 1)))(t).Outcome)

	require.EqualValues(t, 1, Must(impatient.RetryGivenUp(ctx))(t))
	require.NoError(t, s.hooks.Webhook("gone").Resume(ctx))
	require.NoError(t, s.hooks.Webhook("paused").Resume(ctx))
	stop := Run(t, s.hooks.Run)
	want := map[string]string{"crm": "23456", "impatient": "256", "gone": "123456", "paused": "12456"}
	Until(t, "every backlog and replay is delivered", func() bool {
		return !slices.ContainsFunc(slices.Collect(maps.Keys(want)), func(name string) bool {
			status := Must(s.hooks.Webhook(name).Status(ctx))(t)
			return status.Cursor < 6 || status.Replays > 0
		})
	})
	require.NoError(t, stop())
	mu.Lock()
	defer mu.Unlock()
	for name, numbers := range want {
		require.ElementsMatch(t, strings.Split(numbers, ""), got[name], name)
	}
}

func (s *shop) finishRecords(t *testing.T) {
	ctx := Context(t)
	status := Must(s.progress.Get(ctx, oddName))(t)
	require.True(t, status.Fresh)
	require.Equal(t, []string{"paid", "packed"}, []string{status.Record.Value, status.Value})
	require.EqualValues(t, 2, status.Record.Generation)
	require.Equal(t, 3, Must(store.Owned[int](status.Record.AsOwner(), "lines").Get(ctx, "socks"))(t).Value)
	refunded := Must(s.orders.Get(ctx, "o-2"))(t)
	_, err := s.st.Commit(ctx, refunded.Alive())
	require.ErrorIs(t, err, store.ErrNotFound, "it is being deleted")
	Must(s.st.Commit(ctx, s.orders.Delete(status.Record), s.orders.RemoveFinalizer(refunded, "archive")))(t)
}
