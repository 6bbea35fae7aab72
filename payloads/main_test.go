package payloads_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/archive"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestMain(m *testing.M) { Main(m) }

// secret is in all content, and must be nowhere that is encrypted.
const secret = "Rumpelstiltskin"

// text has so many bytes, which do not compress much.
func text(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return (secret + base64.RawURLEncoding.EncodeToString(random))[:size]
}

const large = 600 << 10

var echo = scheduler.NewResultKind[string, string]("echo").With(scheduler.Options{MaxAttempts: 1})

func key(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }

func master(t *testing.T, keys ...[]byte) store.MasterKey { return Must(payloads.Keys(keys...))(t) }

// A disk is a folder that can go down, and counts what is read.
type disk struct {
	store.Blobs
	dir      string
	down     atomic.Bool
	gets     atomic.Int64
	afterPut atomic.Pointer[func(name string)]
}

func newDisk(t *testing.T) *disk {
	dir := t.TempDir()
	return &disk{Blobs: Must(payloads.Folder(dir))(t), dir: dir}
}

var errDown = errors.New("the disk is down")

func isBlob(name string) bool { return strings.Count(name, "/") == 2 }

func (d *disk) Put(ctx context.Context, name string, data []byte) error {
	if d.down.Load() {
		return errDown
	}
	err := d.Blobs.Put(ctx, name, data)
	if f := d.afterPut.Load(); f != nil {
		(*f)(name)
	}
	return err
}

func (d *disk) Get(ctx context.Context, name string) ([]byte, error) {
	if d.down.Load() {
		return nil, errDown
	}
	if isBlob(name) {
		d.gets.Add(1)
	}
	return d.Blobs.Get(ctx, name)
}

func (d *disk) files() []string {
	files, _ := filepath.Glob(filepath.Join(d.dir, "*", "*", "[a-z2-7]*"))
	return files
}

// A node is one process.
type node struct {
	t     *testing.T
	ctx   context.Context
	etcd  *Etcd
	st    *store.Store
	jobs  *scheduler.Scheduler
	hooks *webhook.Registry
	queue scheduler.QueueRef
	logs  *observer.ObservedLogs
	ran   atomic.Int64
	stop  func() error
}

func newNode(t *testing.T, etcd *Etcd, cfg store.PayloadConfig) *node {
	core, logs := observer.New(zap.DebugLevel)
	n := &node{t: t, ctx: Context(t), etcd: etcd, logs: logs}
	n.st = Open(t, etcd.Client(), store.Config{Logger: zap.New(core), Payloads: cfg})
	n.jobs = Must(scheduler.New(n.st, scheduler.Config{Grace: time.Millisecond}))(t)
	n.hooks = Must(webhook.New(n.st, webhook.Config{Grace: time.Millisecond, AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}))(t)
	n.queue = n.jobs.Queue("")
	require.NoError(t, scheduler.HandleResult(n.jobs, echo, func(_ context.Context, _ *scheduler.Attempt, what string) (string, error) {
		n.ran.Add(1)
		if strings.HasSuffix(what, "fail") {
			return "", errors.New("no parcel for " + what[:min(len(what), len(secret))])
		}
		return what, nil
	}))
	return n
}

func (n *node) run() *node {
	n.stop = Run(n.t, func(ctx context.Context) error { return tenure.Run(ctx, n.jobs.Run, n.hooks.Run) })
	return n
}

func (n *node) withArchive(db *sqltest.Database, cfg archive.Config) *node {
	cfg.Database = db.Archive()
	Run(n.t, Must(archive.Open(n.ctx, n.st, cfg))(n.t).Run)
	return n
}

func (n *node) enqueue(job scheduler.Job, o scheduler.Options) scheduler.JobRef {
	n.t.Helper()
	return Must(n.jobs.Enqueue(n.ctx, job.With(o)))(n.t).JobRef
}

func (n *node) finish(job scheduler.Job, o scheduler.Options) scheduler.JobInfo {
	n.t.Helper()
	return Must(n.enqueue(job, o).Wait(n.ctx))(n.t)
}

// echoes waits for a job of that kind, without printing megabytes if it fails.
func (n *node) echoes(job scheduler.JobRef, want string) {
	n.t.Helper()
	got := Must(echo.Wait(n.ctx, n.queue.Job(job.ID)))(n.t)
	require.True(n.t, got == want, "the result has %d bytes, and should have %d", len(got), len(want))
}

func (n *node) status() payloads.Status { return Must(payloads.StatusOf(n.ctx, n.st))(n.t) }

func (n *node) unreadable() []scheduler.UnreadableJobs {
	return Must(n.jobs.Statuses(n.ctx))(n.t)[0].Unreadable
}

// passes waits for so many more of the collector.
func (n *node) passes(place string, more int64) {
	count := func() (version int64) {
		for _, kv := range Must(n.etcd.Client().Get(n.ctx, "/tenure/payloads/passes/"+place))(n.t).Kvs {
			version = kv.Version
		}
		return version
	}
	first := count()
	for made := range more { // one at a time, since the collector rests for twenty times as long as a pass takes
		Until(n.t, "the collector has made another pass", func() bool { return count() > first+made })
	}
}

// A receiver repeats what it is sent in its answer.
type receiver struct {
	url    string
	status atomic.Int64
	got    chan string
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{got: make(chan string, 100)}
	r.status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		status := int(r.status.Load())
		if status == http.StatusOK {
			r.got <- string(body)
		}
		w.WriteHeader(status)
		_, _ = w.Write(body[:min(len(body), 100)])
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (n *node) subscribe(spec webhook.Spec) *receiver {
	r := newReceiver(n.t)
	spec.URL = r.url
	Must(n.hooks.Create(n.ctx, spec))(n.t)
	return r
}

func (n *node) publish(topic, id, payload string) {
	n.t.Helper()
	Must(n.hooks.Publish(n.ctx, webhook.Event{Topic: topic, Type: "a", ID: id, Payload: []byte(payload)}))(n.t)
}
