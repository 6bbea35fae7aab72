package server_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/server"
)

func ExampleBackup() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	member, err := server.Start(ctx, server.Config{Dir: filepath.Join(dir, "data"), Listen: "127.0.0.1:0"})
	if err != nil {
		log.Panic(err)
	}
	defer member.Close()
	node, err := tenure.Open(ctx, tenure.Config{Client: member.Client()})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()
	if _, err := node.Jobs.Enqueue(ctx, scheduler.Job{Kind: "report"}); err != nil {
		log.Panic(err)
	}

	file := filepath.Join(dir, "backup")
	if _, err := server.Backup(ctx, member.Client(), file); err != nil {
		log.Panic(err)
	}
	restored, err := server.Restore(file, filepath.Join(dir, "restored"))
	fmt.Println(restored.Unfinished, "job runs again;", err)
	// Output: 1 job runs again; <nil>
}
