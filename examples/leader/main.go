// Leader elects one of many processes to write a file, which refuses a stale token.
//
// With no flags it starts an embedded etcd, runs two copies of itself, and kills the
// one that leads. To do that by hand, run it in two terminals:
//
//	go run ./examples/leader -endpoints 127.0.0.1:2379
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/store"
)

func main() {
	endpoints := flag.String("endpoints", "", "etcd's addresses, with commas between; by default, an embedded etcd")
	dir := flag.String("dir", filepath.Join(os.TempDir(), "tenure-leader"), "with -endpoints, the folder of the file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *endpoints == "" {
		err = demonstrate(ctx)
	} else {
		err = lead(ctx, strings.Split(*endpoints, ","), *dir)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func lead(ctx context.Context, endpoints []string, dir string) error {
	file, err := openResource(dir)
	if err != nil {
		return err
	}
	client, err := store.Dial(clientv3.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer client.Close()
	st, err := store.Open(ctx, client, store.Config{Node: fmt.Sprint("process-", os.Getpid()), LeaseTTL: 3 * time.Second})
	if err != nil {
		return err
	}
	defer st.Close()

	return election.New(st, "writer").Lead(ctx, func(ctx context.Context, term *election.Term) error {
		second := time.Tick(time.Second)
		for {
			if err := file.write(term.Token(), st.Node()); err != nil {
				fmt.Println(st.Node(), "could not write:", err)
				return err
			}
			fmt.Println(st.Node(), "wrote the file with token", term.Token())
			select {
			case <-second:
			case <-ctx.Done():
				return nil
			}
		}
	})
}
