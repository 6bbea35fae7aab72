package payloads_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/workflow"
)

// A run has a step of 2 MB, which is encrypted and stored in a folder. Then its tenant is erased.
func Example() {
	if err := keepSecrets(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// read 2000000 bytes
	// erased 1 job and 1 blob; key destroyed: true
}

var research = workflow.New[string, int]("research")

func keepSecrets(ctx context.Context) error {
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
	secret := make([]byte, 32) // yours comes from where you keep secrets
	rand.Read(secret)

	folder, err := payloads.Folder(dir)
	if err != nil {
		return err
	}
	master, err := payloads.Keys(secret)
	if err != nil {
		return err
	}
	settings := store.Config{Payloads: store.PayloadConfig{Blobs: folder, MasterKey: master}}
	node, err := tenure.Open(ctx, tenure.Config{Client: etcd.Client(), Store: settings})
	if err != nil {
		return err
	}
	defer node.Close()

	err = workflow.Handle(node.Jobs, research, func(ctx context.Context, run *workflow.Run, topic string) (int, error) {
		page, err := workflow.DoLazy(ctx, run, "fetch", func(context.Context, *workflow.Step) (string, error) {
			return strings.Repeat(topic, 500_000), nil
		})
		if err != nil {
			return 0, err
		}
		return workflow.Do(ctx, run, "measure", func(context.Context, *workflow.Step) (int, error) {
			text, err := page.Get() // only this reads it
			return len(text), err
		})
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return tenure.Run(ctx, node.Run, func(ctx context.Context) error {
		defer stop()
		return researchAndErase(ctx, node)
	})
}

func researchAndErase(ctx context.Context, node *tenure.Node) error {
	receipt, err := node.Jobs.Enqueue(ctx, research.Job("etcd").With(scheduler.Options{Tenant: "acme"}))
	if err != nil {
		return err
	}
	size, err := research.Wait(ctx, receipt.JobRef)
	if err != nil {
		return err
	}
	fmt.Println("read", size, "bytes")

	done, err := payloads.EraseTenant(ctx, node.Jobs, node.Webhooks, "acme", payloads.EraseOptions{})
	fmt.Println("erased", done.Jobs, "job and", done.Blobs, "blob; key destroyed:", done.KeyDestroyed)
	return err
}
