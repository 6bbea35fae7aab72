// Agent is a conversation with a stand-in for a model: it calls a tool with a large result, asks for approval of a refund, and
// streams its reply to a page. The workflow is in agent.go.
//
// Its worker is a process of its own, which is started again whenever it dies. Kill that while it writes, and watch the page.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/workflow"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the page's address")
	etcd := flag.String("work-on", "", "only be a worker, on the etcd at this address")
	blobs := flag.String("blobs", "", "that worker's folder for large results")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *etcd != "" {
		err = work(ctx, *etcd, *blobs)
	} else {
		err = host(ctx, *listen)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func configFor(etcd, blobs string) (tenure.Config, error) {
	folder, err := payloads.Folder(blobs)
	return tenure.Config{
		Endpoints: []string{etcd},
		// With a short lease, a worker that is killed is soon replaced.
		Store: store.Config{LeaseTTL: 2 * time.Second, Payloads: store.PayloadConfig{Blobs: folder}},
	}, err
}

func work(ctx context.Context, etcd, blobs string) error {
	cfg, err := configFor(etcd, blobs)
	if err != nil {
		return err
	}
	node, err := tenure.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	if err := workflow.Handle(node.Jobs, conversation, converse); err != nil {
		return err
	}
	return node.Run(ctx)
}

// host runs etcd and the page, and keeps a worker running.
func host(ctx context.Context, listen string) error {
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	blobs, err := os.MkdirTemp("", "agent-blobs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(blobs)
	cfg, err := configFor(etcd.Endpoint(), blobs)
	if err != nil {
		return err
	}
	return tenure.Run(ctx,
		func(ctx context.Context) error { return servePage(ctx, cfg, listen) },
		func(ctx context.Context) error { return supervise(ctx, "-work-on", etcd.Endpoint(), "-blobs", blobs) })
}

func supervise(ctx context.Context, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		worker := exec.CommandContext(ctx, self, args...)
		worker.Stderr = os.Stderr
		if err := worker.Start(); err != nil {
			return errors.Join(errors.New("start a worker"), err)
		}
		fmt.Println("to kill the worker: kill -9", worker.Process.Pid)
		_ = worker.Wait() // however it has ended, the next takes over
		time.Sleep(200 * time.Millisecond)
	}
	return nil
}
