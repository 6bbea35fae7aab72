package main

import (
	"context"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/store/embedded"
)

// embeddedSeries is the etcd that go.mod has. One program cannot link two.
const embeddedSeries = "3.7"

// startEtcd starts an empty etcd of one member: the embedded one, unless a server has been built.
func startEtcd(ctx context.Context, server string) (_ *clientv3.Client, stop func(), _ error) {
	if server == "" {
		etcd, err := embedded.Start(ctx, embedded.Config{})
		if err != nil {
			return nil, nil, err
		}
		return etcd.Client(), func() { etcd.Close() }, nil
	}
	dir, err := os.MkdirTemp("", "tenure-etcd-")
	if err != nil {
		return nil, nil, err
	}
	etcd, err := cluster.Start(ctx, server, dir, 1, "--unsafe-no-fsync")
	if err != nil {
		return nil, nil, err // its log stays in dir
	}
	return etcd.Client, func() {
		etcd.Close()
		_ = os.RemoveAll(dir) // it is a temporary folder
	}, nil
}

// onEtcd makes a call for a fault. Such a call may well be refused, as when a lease has gone already.
func (e *episode) onEtcd(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := call(ctx); err != nil {
		e.log.Debug("a fault's call failed", zap.Error(err))
	}
}
