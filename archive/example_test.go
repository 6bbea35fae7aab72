package archive_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store/embedded"
)

// A job is found by a business id, with what it logged, whether it is still in etcd or only in the archive.
func Example() {
	if err := keepHistory(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// invoice succeeded
	// info sent {"to": "ann"}
	// SQLite
}

func keepHistory(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()

	db, err := sql.Open("sqlite", filepath.Join(dir, "archive.db")+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return err
	}
	defer db.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Archive: archive.Config{Database: archive.SQLite(db)}})
	if err != nil {
		return err
	}
	defer node.Close()

	invoice := scheduler.NewKind[string]("invoice")
	err = scheduler.Handle(node.Jobs, invoice, func(_ context.Context, job *scheduler.Attempt, to string) error {
		job.Slog().Info("sent", "to", to)
		return nil
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return tenure.Run(ctx, node.Run, func(ctx context.Context) error {
		defer stop()
		order := scheduler.Labels{"order": "1234"}
		receipt, err := node.Jobs.Enqueue(ctx, invoice.Job("ann").With(scheduler.Options{Labels: order}))
		if err != nil {
			return err
		}
		if _, err := receipt.Wait(ctx); err != nil {
			return err
		}
		return printHistory(ctx, node, order)
	})
}

func printHistory(ctx context.Context, node *tenure.Node, labels scheduler.Labels) error {
	queue := node.Jobs.Queue("")
	for job, err := range queue.Jobs(ctx, scheduler.Filter{Labels: labels}) {
		if err != nil {
			return err
		}
		lines, err := queue.Job(job.ID).Log(ctx)
		if err != nil {
			return err
		}
		fmt.Println(job.Kind, job.State)
		fmt.Println(lines[0].Level, lines[0].Text)
	}
	status, err := archive.StatusOf(ctx, node.Store)
	fmt.Println(status.Database)
	return err
}
