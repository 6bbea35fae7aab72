package load

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// WorkerKey lets remote workers in, with the role and the scope of [asWorker].
const WorkerKey = "the key of the fault run's remote workers"

func asWorker(_ *http.Request, action admin.Action) error {
	scope := api.Scope{Queues: append([]string{check.Mixed}, queues...), Topics: append([]string{check.Topic}, check.RemoteRecords...)}
	action.As(api.Identity{Name: "remote", Role: api.WorkerRole, Scope: scope})
	return nil
}

// serveWorkers runs a gateway, and reports its address.
func (n *Node) serveWorkers(ctx context.Context) error {
	tokens := []admin.Token{{Name: "remote", Secret: WorkerKey}}
	door, err := admin.New(n.st, admin.Config{Writes: true, Keys: true, Tokens: tokens, Authorize: asWorker, Jobs: n.jobs, Webhooks: n.hooks})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.report(check.Report{Kind: check.Listens, Name: listener.Addr().String()})
	web := &http.Server{Handler: door, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() { _ = web.Serve(listener) }) // until it is closed
	return errors.Join(door.Run(ctx), web.Close())
}
