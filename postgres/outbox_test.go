package postgres_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"crypto/rand"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/service/field"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestOnlyWhatCommitsIsStoredWithEitherDriver(t *testing.T) {
	s := newShop(t)
	s.run()
	conn := Must(pgx.Connect(s.ctx, s.db.URL))(t)
	defer func() { require.NoError(t, conn.Close(s.ctx)) }()

	undone := Must(conn.Begin(s.ctx))(t)
	Must(s.outbox.Enqueue(s.ctx, undone, note.Job("rolled back")))(t)
	require.NoError(t, undone.Rollback(s.ctx))
	tx := Must(conn.Begin(s.ctx))(t)
	run := Must(s.outbox.Enqueue(s.ctx, tx, trip.Job("pgx")))(t)
	require.NoError(t, s.outbox.Signal(s.ctx, tx, approval.To(run.Queue, run.ID, "yes")))
	require.NoError(t, s.outbox.Signal(s.ctx, tx, approval.To(run.Queue, run.ID, "again")))
	for _, payload := range []string{"\xff\x00 <b>", ""} {
		Must(s.outbox.Publish(s.ctx, tx, webhook.Event{Topic: "t", Type: "a", OrderingKey: "k", ContentType: "text/plain", Payload: []byte(payload)}))(t)
	}
	require.NoError(t, tx.Commit(s.ctx))
	id := s.enqueue(note.Job("database/sql \x00"))
	event := s.call("publish", `{"topic": "t", "type": "b", "data": {"z": 1.0,  "a": 2}}`)
	require.Equal(t, run.ID, s.call("signal", fmt.Sprintf(`{"id": %q, "signal": "approval", "data": "from SQL"}`, run.ID)))
	s.settle()

	require.Equal(t, []string{"pgx", `database/sql \u0000`}, s.notes())
	require.Equal(t, id, s.jobs()[1].ID)
	require.Equal(t, []string{"yes", "again", "from SQL"}, s.inbox(run.ID))
	var events []webhook.EventInfo
	Until(t, "the events have their numbers", func() bool {
		events = Must(seq.Collect(s.Webhooks.Topic("t").Events(s.ctx, 0), 0))(t)
		return len(events) == 3
	})
	require.Equal(t, []string{"\xff\x00 <b>", "", `{"z": 1.0,  "a": 2}`}, []string{string(events[0].Payload), string(events[1].Payload), string(events[2].Payload)})
	require.Equal(t, []string{"k", "text/plain", event}, []string{events[0].OrderingKey, events[0].ContentType, events[2].ID})
	require.EqualValues(t, 7, uuid.MustParse(event).Version())
	require.NotContains(t, s.etcd.Value("/tenure/queues/default/jobs/"+id), "named", "an id that was generated need not be kept for deduplication")
}

func TestEveryOptionArrivesAsByEnqueue(t *testing.T) {
	s := newShop(t)
	s.run()
	at := time.Now().Add(time.Hour).Truncate(time.Microsecond)
	common := scheduler.Options{
		Tenant: "acme", Labels: scheduler.Labels{"order": "7"}, Batch: "b", Priority: -3, Key: "k", Timeout: 1500 * time.Millisecond,
		MaxAttempts: 4, Backoff: time.Minute, MaxBackoff: 2 * time.Hour, MaxLost: 5,
		OnFailure: new(note.Job("failed").With(scheduler.Options{Queue: "other", After: time.Second})), OnCancel: new(note.Job("cancelled")),
	}
	variants := []scheduler.Options{
		{ID: "own", At: at, ExpiresAt: at.Add(time.Hour), KeyLimit: 3, UniqueKey: "u", Workflow: true},
		{After: time.Hour, ExpiresAfter: 2 * time.Hour, UniqueArgs: true},
		{Debounce: time.Hour, DebounceKey: "d", DebounceMax: 3 * time.Hour},
	}
	used := map[string]bool{"Queue": true}
	for i, variant := range variants {
		in := func(queue string) scheduler.Job {
			job := note.Job("<&>").With(common).With(variant).With(scheduler.Options{Queue: fmt.Sprint(queue, i)})
			if job.Debounce != 0 {
				job.Batch = ""
			}
			return job
		}
		for declared, value := range reflect.ValueOf(in("").Options).Fields() {
			used[declared.Name] = used[declared.Name] || !value.IsZero()
		}
		ids := map[string]string{"direct": Must(s.Jobs.Enqueue(s.ctx, in("direct")))(t).ID, "go": s.enqueue(in("go"))}
		ids["sql"] = s.call("enqueue", string(Must(json.Marshal(api.NewJobOf(in("sql"))))(t)))
		s.settle()

		stored := func(way string) scheduler.Job {
			info := Must(s.Jobs.Queue(fmt.Sprint(way, i)).Job(ids[way]).Get(s.ctx))(t)
			require.WithinDuration(t, at, info.ScheduledAt, Patience, way)
			job := info.Job
			require.JSONEq(t, `"<&>"`, string(job.Args))
			if variant.At.IsZero() {
				job.At, job.ID = time.Time{}, ""
				job.After = 0
				if variant.ExpiresAfter > 0 {
					job.After = job.ExpiresAt.Sub(info.EnqueuedAt)
				}
				job.ExpiresAt = time.Time{}
			}
			job.Queue, job.Args = "", nil
			job.UniqueKey = variant.UniqueKey
			return job
		}
		require.Equal(t, stored("direct"), stored("go"))
		require.Equal(t, stored("direct"), stored("sql"))
	}
	for name, isUsed := range used {
		require.True(t, isUsed, "no variant has %s", name)
	}
}

func TestSQLKnowsTheKeysOfTheAPI(t *testing.T) {
	s := newShop(t)
	for function, fields := range map[string][]*field.Field{"enqueue": field.Of(&api.NewJob{}), "publish": field.Of(&api.NewEvent{}), "signal": field.Of(&api.NewSignal{})} {
		_, err := s.db.ExecContext(s.ctx, "SELECT tenure."+function+`('{"what": 1}')`)
		require.ErrorContains(t, err, "the unknown key 'what'")
		_, keys, _ := strings.Cut(strings.TrimSuffix(err.Error(), " (SQLSTATE 22023)"), "the keys are ")
		var want []string
		for _, f := range fields {
			want = append(want, f.Key)
		}
		require.ElementsMatch(t, want, strings.Split(keys, ", "))
	}
}

func TestWhatIsWrongIsRefusedInsideTheTransaction(t *testing.T) {
	s := newShop(t)
	for call, want := range map[string]string{
		`enqueue('[]')`:                                         "must be a JSON object",
		`enqueue(NULL)`:                                         "must be a JSON object",
		`enqueue('{"kind": "a"')`:                               "invalid input syntax for type json",
		`enqueue('{"args": 1, "kind": ""}')`:                    "the job needs kind",
		`enqueue('{"kind": "a", "in": 5}'::json)`:               "has in as a JSON number, and that must be a JSON string",
		`publish('{"topic": "t"}'::jsonb)`:                      "the event needs topic and type",
		`signal('{"signal": "s", "id": 7}')`:                    "has id as a JSON number",
		`enqueue(jsonb_build_object('kind', repeat('é', 129)))`: "kind of more than 256 bytes",
		`enqueue(json_build_object('kind', 'a', 'args', repeat('x', 16777216 - 1)))`: "args of more than 16 MiB",
	} {
		_, err := s.db.ExecContext(s.ctx, "SELECT tenure."+call)
		require.ErrorContains(t, err, want, call)
	}

	tx := s.begin()
	for _, job := range []scheduler.Job{{}, {Kind: "a", Args: []byte("\"\xff\"")}, note.Job("").With(scheduler.Options{ExpiresAt: time.Now()}), note.Job("").With(scheduler.Options{KeyLimit: 2})} {
		_, err := s.outbox.Enqueue(s.ctx, tx, job)
		require.ErrorIs(t, err, store.ErrInvalid)
	}
	_, err := s.outbox.Publish(s.ctx, tx, webhook.Event{Topic: "t"})
	require.ErrorIs(t, err, store.ErrInvalid)
	require.ErrorIs(t, s.outbox.Signal(s.ctx, tx, approval.To("", "", "")), store.ErrInvalid)
	require.ErrorContains(t, s.outbox.Signal(s.ctx, "a string", approval.To("", "r", "")), "must be one of pgx or of database/sql")
	require.NoError(t, tx.Commit(), "none of those has spoilt the transaction")
	require.Zero(t, s.db.Count(t, "tenure.outbox"))
}

func TestAJobFromSQLGetsTheDefaultsOfItsKind(t *testing.T) {
	s := newShop(t)
	require.NoError(t, scheduler.Handle(s.Jobs, note.With(scheduler.Options{Queue: "notes", After: time.Hour}), func(context.Context, *scheduler.Attempt, string) error { return nil }))
	s.run()
	Until(t, "those are stored", func() bool { return Must(s.Jobs.Defaults(s.ctx, "note"))(t).Queue != "" })
	id := s.call("enqueue", `{"kind": "note", "priority": null}`)
	s.enqueue(note.Job("as Go has made it"))
	s.settle()
	require.Equal(t, scheduler.Scheduled, Must(s.Jobs.Queue("notes").Job(id).Get(s.ctx))(t).State)
	require.Equal(t, []string{"as Go has made it"}, s.notes())
}

func TestIDsUniqueKeysAndDebounceMergeAsEver(t *testing.T) {
	s := newShop(t)
	var jobs []scheduler.Job
	for _, text := range []string{"1", "2", "3"} {
		jobs = append(jobs,
			note.Job("id "+text).With(scheduler.Options{ID: "same"}),
			note.Job("unique "+text).With(scheduler.Options{UniqueKey: "u"}),
			note.Job("debounced "+text).With(scheduler.Options{Debounce: time.Hour, DebounceKey: "d"}))
	}
	s.enqueue(jobs...)
	s.run()
	s.settle()
	require.ElementsMatch(t, []string{"id 1", "unique 1", "debounced 3"}, s.notes())
	require.Zero(t, s.db.Count(t, "tenure.outbox WHERE ticket < 0"))
}

func TestARowThatIsRefusedLaterIsKeptAndCanBeSentAgain(t *testing.T) {
	s := newShop(t)
	Must(s.Jobs.Enqueue(s.ctx, trip.Job("other").With(scheduler.Options{ID: "taken"})))(t)
	s.enqueue(note.Job("before"), note.Job("clash").With(scheduler.Options{ID: "taken"}))
	mended := s.call("enqueue", `{"kind": "note", "args": "mended", "in": "soon"}`)
	s.signal("missing", "early")
	s.enqueue(note.Job(strings.Repeat("x", 600<<10)), note.Job("after"))
	s.run()
	Until(t, "they are shown", func() bool { return s.status().Refused == 4 })
	require.ElementsMatch(t, []string{"other", "before", "after"}, s.notes())
	for i, want := range []string{`job "taken": the id is taken`, `in: "soon"`, `signal run "missing": `, "--blobs"} {
		require.Contains(t, s.status().Refusals[i].Problem, want)
	}

	ask := func(o outbox.Order) int64 {
		return Must(outbox.Ask(s.ctx, (*kv.DB)(s.Store), s.status(), o, Patience))(t)
	}
	Must(s.db.ExecContext(s.ctx, `UPDATE tenure.refused SET request = replace(request, 'soon', '1h') WHERE id = 3`))(t)
	Must(s.Jobs.Enqueue(s.ctx, trip.Job("late").With(scheduler.Options{ID: "missing"})))(t)
	require.EqualValues(t, 1, ask(outbox.Order{Do: outbox.Delete, First: 5, Last: 6}), "a row that has been stored is not among them")
	require.EqualValues(t, 3, ask(outbox.Order{Do: outbox.Retry, Last: 100}))
	s.settle()
	require.JSONEq(t, `"mended"`, string(Must(s.queue.Job(mended).Get(s.ctx))(t).Args))
	require.Equal(t, []string{"early"}, s.inbox("missing"))
	require.Equal(t, 1, s.db.Count(t, "tenure.refused"))
	require.Empty(t, s.etcd.Keys("outboxes/orders"))
}

func TestEncryptedAndLargePayloads(t *testing.T) {
	const secret = "Rumpelstiltskin"
	s := newShop(t, func(cfg *tenure.Config) {
		cfg.Store.Payloads = store.PayloadConfig{MasterKey: master(t, 1), Blobs: Must(payloads.Folder(t.TempDir()))(t)}
	})
	large := secret + strings.Repeat("x", 16<<20-len(secret)-2)
	inOrder := scheduler.Options{Tenant: "acme", Key: "k", OnFailure: new(note.Job(secret))}
	s.enqueue(note.Job(large).With(inOrder), note.Job(large).With(inOrder), note.Job(large).With(inOrder), note.Job(secret).With(inOrder))
	tx := s.begin()
	run := Must(s.outbox.Enqueue(s.ctx, tx, trip.Job(secret).With(scheduler.Options{Tenant: "acme"})))(t)
	require.NoError(t, s.outbox.Signal(s.ctx, tx, approval.To("", run.ID, secret)))
	Must(s.outbox.Publish(s.ctx, tx, webhook.Event{Topic: "t", Type: "a", Payload: []byte(secret)}))(t)
	_, err := new(postgres.Outbox).Enqueue(s.ctx, tx, note.Job(secret))
	require.ErrorIs(t, err, store.ErrNoKey)
	require.NoError(t, tx.Commit())
	require.Equal(t, 7, s.db.Count(t, "tenure.outbox"))
	require.Zero(t, s.db.Count(t, "tenure.outbox WHERE request ~ 'Rumpel|UnVtcGVs' OR position('Rumpel' IN sealed) > 0"))

	done := s.work()
	s.run()
	require.True(t, slices.Equal([]string{large, large, large, secret}, take(t, done, 4)))
	s.settle()
	require.Equal(t, []string{secret}, s.inbox(run.ID))
	for _, key := range s.etcd.Keys("/tenure/") {
		for _, found := range Must(s.client.Get(s.ctx, key))(t).Kvs {
			require.NotContains(t, string(found.Value), secret)
		}
	}
}

func TestARowUnderAnotherMasterKeyWaitsForARelayThatHasIt(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) { cfg.Store.Payloads.MasterKey = master(t, 1) })
	keyed := scheduler.Options{Key: "k"}
	Must((&postgres.Outbox{MasterKey: master(t, 2)}).Enqueue(s.ctx, s.db, note.Job("first").With(keyed)))(t)
	s.enqueue(note.Job("second").With(keyed), note.Job("other"))
	done := s.work()
	s.run()
	require.Equal(t, "other", Receive(t, done))
	Until(t, "it says why", func() bool {
		return strings.Contains(strings.Join(s.status().Holds, ""), "the master key that the row's writer had")
	})

	both := s.cfg
	both.Store.Payloads.MasterKey = Must(payloads.Keys(bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)))(t)
	Run(t, s.open(both).Run)
	require.Equal(t, []string{"first", "second"}, take(t, done, 2))
}

func TestRowsGoOnceTheyAreOlderThanKeep(t *testing.T) {
	s := newShop(t, func(cfg *tenure.Config) { cfg.Outbox.Keep = time.Second })
	s.signal("missing", "")
	Must(s.db.ExecContext(s.ctx, `SELECT tenure.enqueue('{"kind": "note"}') FROM generate_series(1, 6000)`))(t)
	s.run()
	Until(t, "only the refused row is left", func() bool { return s.db.Count(t, "tenure.outbox") == 1 })
	require.Len(t, s.etcd.Keys("/queues/default/jobs/"), 6000)
	require.Equal(t, 1, s.db.Count(t, "tenure.refused"))
}

func TestErasingATenantDeletesItsRows(t *testing.T) {
	s := newShop(t)
	require.NoError(t, s.Webhooks.Topic("acme's").Configure(s.ctx, webhook.TopicConfig{Tenant: "acme"}))
	s.enqueue(note.Job("kept").With(scheduler.Options{Tenant: "acme"}), note.Job("beta's").With(scheduler.Options{Tenant: "beta"}))
	s.call("enqueue", `{"kind": "note", "tenant": "acme", "in": "never"}`)
	s.call("publish", `{"topic": "acme's", "type": "a"}`)
	s.run()
	Until(t, "they are relayed", func() bool { return s.status().Refused == 1 })
	require.Equal(t, 3, Must(payloads.EraseTenant(s.ctx, s.Jobs, s.Webhooks, "acme", payloads.EraseOptions{}))(t).Rows)
	require.Equal(t, 1, s.db.Count(t, "tenure.outbox"))
	require.Equal(t, []string{"beta's"}, s.notes())
}

func TestSetUp(t *testing.T) {
	t.Parallel()
	db, ctx := sqltest.NewWhole(t), Context(t)
	open := func(etcd *Etcd) error {
		node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Outbox: tenure.OutboxConfig{DB: db.DB}})
		if err != nil {
			return err
		}
		return node.Close()
	}
	first, second := Start(t), Start(t)
	_, notAdded := new(postgres.Outbox).Enqueue(ctx, db, note.Job(""))
	for _, err := range []error{open(first), notAdded} {
		require.ErrorIs(t, err, postgres.ErrRefused)
		require.ErrorContains(t, err, "tenure postgres migrate")
	}
	var racers errgroup.Group
	for range 4 {
		racers.Go(func() error { return postgres.Migrate(ctx, db.DB) })
	}
	require.NoError(t, racers.Wait())

	old := openShop(t, first.Client(), db)
	old.enqueue(note.Job("the first store's"))
	stop := old.run()
	Until(t, "the database knows that it is stored", func() bool { return db.Count(t, "tenure.relay WHERE stored > 0") == 1 })
	require.NoError(t, stop())
	old.enqueue(note.Job("waiting"))
	require.ErrorContains(t, open(second), "it is that of another cluster")
	Must(db.ExecContext(ctx, "SELECT tenure.release()"))(t)
	next := openShop(t, second.Client(), db)
	next.run()
	next.settle()
	require.Equal(t, []string{"waiting"}, next.notes())
	require.Zero(t, next.status().Gap)

	Must(db.ExecContext(ctx, "UPDATE tenure.setup SET version = version + 1"))(t)
	require.ErrorContains(t, postgres.Migrate(ctx, db.DB), "upgrade it")
}

func TestSQLTakesAnyTextThatJSONCanHave(t *testing.T) {
	s := newShop(t)
	s.run()
	require.Equal(t, `a\u0000`, s.call("enqueue", `{"kind": "note", "id": "a\\u0000", "args": "\u0000é\\\u0000"}`))
	s.settle()
	require.Equal(t, []string{`\u0000é\\\u0000`}, s.notes())
}

func TestADatabaseInAnotherEncodingIsRefused(t *testing.T) {
	s := newShop(t)
	server := sqltest.PostgreSQL.Open(t, "postgres://")
	name := "t" + strings.ToLower(rand.Text())
	Must(server.ExecContext(s.ctx, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"))(t)
	require.ErrorContains(t, postgres.Migrate(s.ctx, sqltest.PostgreSQL.Open(t, "postgres:///"+name).DB), "has the encoding LATIN1, and an outbox needs UTF8")
	Must(server.ExecContext(s.ctx, "DROP DATABASE "+name+" WITH (FORCE)"))(t)
}
