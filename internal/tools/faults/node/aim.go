package main

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"syscall"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/tools/faults/check"
)

// An aim is an order to stand still just before or after a certain commit.
type aim struct {
	after      bool
	key, value string // parts of one of the commit's puts
	ticket     string // a file; of the nodes that have the order, only the one that removes it obeys
}

// parseAim reads "before|after KEY VALUE TICKET", where a value of "-" is any.
func parseAim(text string) *aim {
	part := strings.SplitN(text, " ", 4)
	return &aim{after: part[0] == "after", key: part[1], value: strings.TrimPrefix(part[2], "-"), ticket: part[3]}
}

func (a *aim) isIn(op *pb.RequestOp) bool {
	put := op.GetRequestPut()
	matches := bytes.Contains(put.GetKey(), []byte(a.key)) && bytes.Contains(put.GetValue(), []byte(a.value))
	return matches || slices.ContainsFunc(op.GetRequestTxn().GetSuccess(), a.isIn)
}

// intercept stops the whole process at the moment that it is aimed at. The run then kills it, or lets it go on late.
func (n *node) intercept(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, send grpc.UnaryInvoker, options ...grpc.CallOption) error {
	a := n.aim.Load()
	txn, _ := request.(*pb.TxnRequest)
	if a == nil || !slices.ContainsFunc(txn.GetSuccess(), a.isIn) {
		return send(ctx, method, request, reply, cc, options...)
	}
	if !a.after {
		n.standStill(a)
	}
	err := send(ctx, method, request, reply, cc, options...)
	if a.after && err == nil {
		n.standStill(a)
	}
	return err
}

func (n *node) standStill(a *aim) {
	n.aim.CompareAndSwap(a, nil)
	if os.Remove(a.ticket) == nil {
		n.report(check.Report{Kind: check.Reached})
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
	}
}
