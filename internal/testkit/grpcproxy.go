package testkit

import (
	"context"
	"net"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// GRPCProxy starts what "etcd grpc-proxy" runs in front of the server, and returns its address.
func (e *Etcd) GRPCProxy() string {
	ctx, stop := context.WithCancel(context.Background())
	client := Dial(e.t, clientv3.Config{Endpoints: []string{e.Endpoint()}, Context: ctx})
	kv, _ := grpcproxy.NewKvProxy(client)
	watch, watchDone := grpcproxy.NewWatchProxy(ctx, zap.NewNop(), client)
	lease, leaseDone := grpcproxy.NewLeaseProxy(ctx, client)
	server := grpc.NewServer()
	pb.RegisterKVServer(server, kv)
	pb.RegisterWatchServer(server, watch)
	pb.RegisterLeaseServer(server, lease)
	pb.RegisterMaintenanceServer(server, grpcproxy.NewMaintenanceProxy(client))
	listener := Must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))(e.t)
	served := Go(func() error { return server.Serve(listener) })
	e.t.Cleanup(func() {
		server.Stop()
		stop()
		_ = Receive(e.t, served) // it has been stopped
		Receive(e.t, watchDone)
		Receive(e.t, leaseDone)
	})
	return listener.Addr().String()
}
