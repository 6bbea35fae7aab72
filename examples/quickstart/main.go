// Quickstart runs three nodes on an embedded etcd. Scheduled jobs publish events to
// a webhook; a leader is cut off, replaced and fenced; the webhook is deleted.
//
// node.go is the part to copy into a service. story.go is what is done to it.
package main

import (
	"context"
	"errors"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/webhook/receive"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	s := &story{nodes: map[string]*node{}, links: map[string]*embedded.Link{}, deliveries: make(chan receive.Delivery, 100)}
	s.etcd, err = embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer s.etcd.Close()

	running, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, running.Wait())
	}()
	for _, name := range []string{"a", "b", "c"} {
		// Each node has a network link of its own, which the story can cut.
		link, err := s.etcd.Link()
		if err != nil {
			return err
		}
		n, err := newNode(ctx, link.Client(), name)
		if err != nil {
			return err
		}
		s.nodes[name] = n
		s.links[name] = link
		running.Go(func() error { return n.run(ctx) })
	}

	s.routes, err = receive.New(receive.Config{})
	if err != nil {
		return err
	}
	s.receiver, err = receive.NewServer(s.routes, receive.ServerConfig{Grace: time.Second})
	if err != nil {
		return err
	}
	running.Go(func() error { return s.receiver.Run(ctx) })
	return s.tell(ctx)
}
