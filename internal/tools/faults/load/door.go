package load

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/store"
)

// rootToken only makes and revokes keys.
var rootToken = admin.Token{Name: "root", Secret: "the token of the fault run's admin"}

// clientOf calls a handler on the caller's own goroutine, so that nothing of a call is under way once it has returned.
func clientOf(door http.Handler, key string) *client.Client {
	c, _ := client.New(client.Config{Server: "http://localhost", Key: key, Transport: httpapi.InProcess(door)}) // the address is valid
	return c
}

// NewWorkerKey stores a key that lets remote workers in.
func NewWorkerKey(ctx context.Context, etcd *clientv3.Client) (_ string, err error) {
	st, err := store.Open(ctx, etcd, store.Config{Prefix: check.Prefix})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	door, err := admin.New(st, admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{rootToken}})
	if err != nil {
		return "", err
	}
	scope := api.Scope{Queues: append([]string{check.Mixed}, queues...), Topics: append([]string{check.Topic}, check.RemoteRecords...)}
	worker := api.NewKey{Identity: api.Identity{Name: "remote", Role: api.WorkerRole, Scope: scope}}
	key, err := client.Call(ctx, clientOf(door, rootToken.Secret), api.KeysCreate, worker)
	return key.Token, err
}

// runDoor runs the service. With a gateway, it also listens for remote workers, and reports its address.
func (n *Node) runDoor(ctx context.Context) error {
	if !n.HasGateway {
		return n.door.Run(ctx)
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.report(check.Report{Kind: check.Listens, Name: listener.Addr().String()})
	web := &http.Server{Handler: n.door, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() { _ = web.Serve(listener) }) // until it is closed
	return errors.Join(n.door.Run(ctx), web.Close())
}
