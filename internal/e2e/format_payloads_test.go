package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/archive"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

var dumpPayloadsTo = flag.String("dump-payloads", "", "write an encrypted store with blobs to new files of this name, with .tsv, .sql and .blobs")

// Each payloads-N.tsv in testdata is an encrypted store as a release has left it. Its blobs are in payloads-N.sql and payloads-N.blobs.
func TestEncryptedWorkIsFinished(t *testing.T) {
	t.Parallel()
	paths := Must(filepath.Glob("../../testdata/payloads-*.tsv"))(t)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name := strings.TrimSuffix(path, ".tsv")
		finishEncrypted(t, string(Must(os.ReadFile(path))(t)), string(Must(os.ReadFile(name+".sql"))(t)), name+".blobs")
	}
}

func TestTodaysPayloadsAreFinished(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	keys, tables := fillEncrypted(t, folder)
	finishEncrypted(t, keys, tables, folder)
	if name := *dumpPayloadsTo; name != "" {
		require.NoFileExists(t, name+".tsv")
		require.NoError(t, errors.Join(os.WriteFile(name+".tsv", []byte(keys), 0o600), os.WriteFile(name+".sql", []byte(tables), 0o600), os.CopyFS(name+".blobs", os.DirFS(folder))))
	}
}

var (
	novel    = strings.Repeat("Rumpelstiltskin ", 50_000)
	reviewed = workflow.New[string, string]("reviewed")
)

// newVault is a shop with a master key, and perhaps a folder of blobs.
func newVault(t *testing.T, etcd *Etcd, now time.Time, folder string) *shop {
	cfg := store.PayloadConfig{MasterKey: Must(payloads.Keys(bytes.Repeat([]byte("key!"), 8)))(t), KeepBlobs: century}
	if folder != "" {
		cfg.Blobs = Must(payloads.Folder(folder))(t)
	}
	s := newShopOn(t, Open(t, etcd.Client(), store.Config{Node: "shop", Payloads: cfg}), now)
	require.NoError(t, workflow.Handle(s.jobs, reviewed, func(ctx context.Context, run *workflow.Run, text string) (string, error) {
		draft, err := workflow.Do(ctx, run, "draft", func(_ context.Context, step *workflow.Step) (string, error) {
			step.Slog().Info("Rumpelstiltskin")
			return text, nil
		})
		if err != nil {
			return "", err
		}
		return draft, run.Sleep(ctx, "review", time.Hour)
	}))
	return s
}

func fillEncrypted(t *testing.T, folder string) (keys, tables string) {
	etcd, db, ctx := Start(t), sqltest.SQLite.New(t), Context(t)
	s := newVault(t, etcd, taken, "")
	a := Must(archive.Open(ctx, s.st, archive.Config{Database: db.Archive(), Keep: century}))(t)
	stopArchive := Run(t, a.Run)
	Until(t, "the archive takes blobs", func() bool { return Must(payloads.StatusOf(ctx, s.st))(t).Place == payloads.InArchive })
	require.NoError(t, scheduler.Handle(s.jobs, mail, func(context.Context, *scheduler.Attempt, string) error {
		return scheduler.Permanent(errors.New("Rumpelstiltskin"))
	}))
	Run(t, s.jobs.Run)
	Must(s.enqueue(t, mail.Job("Rumpelstiltskin"), scheduler.Options{ID: "failed", Tenant: "acme"}).Wait(ctx))(t)
	run := s.enqueue(t, reviewed.Job(novel), scheduler.Options{ID: "run", Tenant: "acme"})
	Until(t, "the run waits", func() bool { return Must(run.Get(ctx))(t).State == scheduler.Waiting })

	other := newVault(t, etcd, taken, folder)
	require.NoError(t, other.hooks.Topic("orders").Configure(ctx, webhook.TopicConfig{Tenant: "acme", Retention: century}))
	Must(other.hooks.Create(ctx, webhook.Spec{Name: "paused", Topic: "orders", URL: "http://shop.example/", Secret: oldSecret}))(t)
	require.NoError(t, other.hooks.Webhook("paused").Pause(ctx))
	for _, id := range []string{"deleted", "kept"} {
		Must(other.hooks.Publish(ctx, webhook.Event{Topic: "orders", ID: id, Type: "order.paid", ContentType: "text/plain", Payload: []byte(novel + id)}))(t)
	}
	require.NoError(t, other.hooks.Topic("orders").DeleteEvent(ctx, "deleted"))
	require.NoError(t, stopArchive())
	return dump(t, etcd), dumpTables(t, db)
}

func finishEncrypted(t *testing.T, keys, tables, blobs string) {
	require.NotContains(t, keys, "Rumpelstiltskin")
	etcd, expire := load(t, keys)
	expire()
	db, ctx, folder := sqltest.SQLite.New(t), Context(t), t.TempDir()
	Must(db.ExecContext(ctx, strings.ReplaceAll(tables, "\r\n", "\n")))(t)
	require.NoError(t, os.CopyFS(folder, os.DirFS(blobs)))
	s := newVault(t, etcd, taken.Add(2*time.Hour), folder)
	delivered := make(chan string, 2)
	s.answer = func(r *http.Request) int {
		body, _ := io.ReadAll(r.Body)
		delivered <- strings.TrimPrefix(string(body), novel)
		return http.StatusNoContent
	}
	a := Must(archive.Open(ctx, s.st, archive.Config{Database: db.Archive(), Keep: century}))(t)
	Run(t, func(ctx context.Context) error { return tenure.Run(ctx, s.jobs.Run, s.hooks.Run, a.Run) })

	queue := s.jobs.Queue("")
	failed := Must(queue.Job("failed").Get(ctx))(t)
	require.Equal(t, []string{`"Rumpelstiltskin"`, "Rumpelstiltskin"}, []string{string(failed.Args), failed.Errors[0].Text})
	require.True(t, novel == Must(reviewed.Wait(ctx, queue.Job("run")))(t))
	require.Equal(t, "Rumpelstiltskin", Must(queue.Job("run").Log(ctx))(t)[0].Text)
	require.NoError(t, s.hooks.Webhook("paused").Resume(ctx))
	require.Equal(t, "kept", Receive(t, delivered))
}
