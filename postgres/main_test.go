package postgres_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

func TestMain(m *testing.M) { Main(m) }

var (
	note     = scheduler.NewKind[string]("note")
	trip     = workflow.New[string, []string]("trip")
	approval = workflow.NewSignal[string]("approval")
)

func master(t *testing.T, b byte) store.MasterKey {
	return Must(payloads.Keys(bytes.Repeat([]byte{b}, 32)))(t)
}

// A shop is an etcd and a database with the tables. Its own node does not run unless a test has it.
type shop struct {
	*tenure.Node
	t      *testing.T
	ctx    context.Context
	client *clientv3.Client
	etcd   *Etcd
	db     *sqltest.Database
	outbox *postgres.Outbox
	queue  scheduler.QueueRef
	cfg    tenure.Config
}

func newShop(t *testing.T, tune ...func(*tenure.Config)) *shop {
	t.Parallel()
	db := sqltest.NewWhole(t)
	require.NoError(t, postgres.Migrate(t.Context(), db.DB))
	etcd := Start(t)
	s := openShop(t, etcd.Client(), db, tune...)
	s.etcd = etcd
	return s
}

func openShop(t *testing.T, client *clientv3.Client, db *sqltest.Database, tune ...func(*tenure.Config)) *shop {
	s := &shop{t: t, ctx: Context(t), client: client, db: db}
	s.cfg = tenure.Config{
		Client: client,
		Store:  store.Config{Logger: zap.NewNop(), LeaseTTL: 2 * Patience},
		Jobs:   scheduler.Config{Grace: time.Millisecond},
		Outbox: tenure.OutboxConfig{DB: db.DB},
	}
	for _, f := range tune {
		f(&s.cfg)
	}
	s.Node = s.open(s.cfg)
	s.outbox = &postgres.Outbox{MasterKey: s.cfg.Store.Payloads.MasterKey}
	s.queue = s.Jobs.Queue("")
	return s
}

func (s *shop) open(cfg tenure.Config) *tenure.Node {
	node := Must(tenure.Open(s.ctx, cfg))(s.t)
	s.t.Cleanup(func() { _ = node.Close() })
	return node
}

func (s *shop) run() (stop func() error) { return Run(s.t, s.Run) }

func (s *shop) begin() *sql.Tx { return Must(s.db.BeginTx(s.ctx, nil))(s.t) }

// enqueue commits one transaction, and returns the last id.
func (s *shop) enqueue(jobs ...scheduler.Job) (id string) {
	s.t.Helper()
	tx := s.begin()
	for _, job := range jobs {
		id = Must(s.outbox.Enqueue(s.ctx, tx, job))(s.t).ID
	}
	require.NoError(s.t, tx.Commit())
	return id
}

func (s *shop) signal(id, text string) {
	s.t.Helper()
	require.NoError(s.t, s.outbox.Signal(s.ctx, s.db, approval.To("", id, text)))
}

// call calls a function of the schema.
func (s *shop) call(function, request string) (id string) {
	s.t.Helper()
	require.NoError(s.t, s.db.QueryRowContext(s.ctx, "SELECT tenure."+function+"($1)", request).Scan(&id))
	return id
}

// settle returns once each row so far has been stored, held or refused.
func (s *shop) settle() {
	s.t.Helper()
	marker := s.Jobs.Queue("marker").Job(s.enqueue(note.Job("").With(scheduler.Options{Queue: "marker"})))
	Until(s.t, "the last row has been stored", func() bool {
		_, err := marker.Get(s.ctx)
		return err == nil
	})
}

func (s *shop) status() outbox.Status {
	all := Must(outbox.ReadStatuses(s.ctx, (*kv.DB)(s.Store)))(s.t)
	if len(all) == 0 {
		return outbox.Status{}
	}
	return all[0]
}

func (s *shop) jobs() []scheduler.JobInfo {
	return Must(seq.Collect(s.queue.Jobs(s.ctx, scheduler.Filter{}), 0))(s.t)
}

// notes is the arguments of the queue's jobs, in the order of their ids.
func (s *shop) notes() (all []string) {
	for _, j := range s.jobs() {
		all = append(all, strings.Trim(string(j.Args), `"`))
	}
	return all
}

// inbox is the payloads of the signals that a run has not received.
func (s *shop) inbox(id string) (all []string) {
	for _, signal := range Must(workflow.Get(s.ctx, s.queue.Job(id)))(s.t).Signals {
		var text string
		require.NoError(s.t, json.Unmarshal(signal.Payload, &text))
		all = append(all, text)
	}
	return all
}

// work has the node handle notes, and passes on their arguments.
func (s *shop) work() <-chan string {
	done := make(chan string, 10_000)
	require.NoError(s.t, scheduler.Handle(s.Jobs, note, func(_ context.Context, _ *scheduler.Attempt, text string) error {
		done <- text
		return nil
	}))
	return done
}

func take(t *testing.T, from <-chan string, count int) (all []string) {
	t.Helper()
	for range count {
		all = append(all, Receive(t, from))
	}
	return all
}
