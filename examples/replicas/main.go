// Replicas runs three replicas of a service that are their own etcd cluster, and stops one. The work goes on.
package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/store"
)

var greet = scheduler.NewKind[string]("greet")

// replica is what each process of the service runs. In production each is on a machine of its own.
func replica(ctx context.Context, cfg server.Config, use func(context.Context, *tenure.Node) error) error {
	member, err := server.Start(ctx, cfg) // it waits for its peers
	if err != nil {
		return err
	}
	defer member.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: member.Client(), Store: store.Config{Node: cfg.Name}})
	if err != nil {
		return err
	}
	defer node.Close()

	err = scheduler.Handle(node.Jobs, greet, func(_ context.Context, _ *scheduler.Attempt, whom string) error {
		fmt.Println(cfg.Name, "greets", whom)
		return nil
	})
	if err != nil {
		return err
	}
	return tenure.Run(ctx, node.Run,
		func(ctx context.Context) error { return member.Run(ctx, node.Store) },
		func(ctx context.Context) error { return use(ctx, node) })
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "replicas-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	configs, err := configure(ctx, dir)
	if err != nil {
		return err
	}

	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	lifeOfA, stopA := context.WithCancel(ctx)
	defer stopA()
	aIsUp := make(chan struct{})
	bIsUp := make(chan struct{})
	aHasGone := make(chan struct{})

	a := func(context.Context) error {
		defer close(aHasGone)
		return replica(lifeOfA, configs[0], func(context.Context, *tenure.Node) error {
			close(aIsUp)
			return nil
		})
	}
	b := func(ctx context.Context) error {
		return replica(ctx, configs[1], func(context.Context, *tenure.Node) error {
			close(bIsUp)
			return nil
		})
	}
	c := func(ctx context.Context) error {
		return replica(ctx, configs[2], func(ctx context.Context, node *tenure.Node) error {
			defer stopAll()
			if err := errors.Join(wait(ctx, aIsUp), wait(ctx, bIsUp), work(ctx, node, "ann")); err != nil {
				return err
			}
			stopA()
			err := wait(ctx, aHasGone)
			fmt.Println("a has stopped, with its member of etcd")
			return errors.Join(err, work(ctx, node, "bob"))
		})
	}
	return tenure.Run(ctx, a, b, c)
}

// configure gives three replicas their folders, their ports and one secret.
func configure(ctx context.Context, dir string) (configs []server.Config, _ error) {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it does not fail
	secretFile := filepath.Join(dir, "secret")
	if err := os.WriteFile(secretFile, base64.StdEncoding.AppendEncode(nil, secret), 0o600); err != nil {
		return nil, err
	}
	var peers []string
	for range 3 {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer free.Close()
		peers = append(peers, free.Addr().String())
	}
	for i, name := range []string{"a", "b", "c"} {
		configs = append(configs, server.Config{
			Name:       name,
			Dir:        filepath.Join(dir, name),
			Listen:     "127.0.0.1:0",
			PeerListen: peers[i],
			Peers:      peers,
			SecretFile: secretFile,
		})
	}
	return configs, nil
}

func work(ctx context.Context, node *tenure.Node, whom string) error {
	receipt, err := node.Jobs.Enqueue(ctx, greet.Job(whom))
	if err == nil {
		_, err = receipt.Wait(ctx)
	}
	return err
}

func wait(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
