package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/internal/tools/faults/load"
)

// An aim is an order to stand still just before or after a certain commit.
type aim struct {
	after  bool
	commit load.Commit
	ticket string // a file; of the nodes that have the order, only the one that removes it obeys
}

// parseAim reads "before|after COMMIT TICKET".
func parseAim(text string) *aim {
	part := strings.SplitN(text, " ", 3)
	all := slices.Concat(load.Commits, load.ArchiveCommits, load.OutboxCommits)
	commit := slices.IndexFunc(all, func(c load.Commit) bool { return c.Name == part[1] })
	return &aim{after: part[0] == "after", commit: all[commit], ticket: part[2]}
}

// intercept stops the whole process at the moment that it is aimed at. The run then kills it, or lets it go on late.
func (n *node) intercept(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, send grpc.UnaryInvoker, options ...grpc.CallOption) error {
	a := n.aim.Load()
	txn, _ := request.(*pb.TxnRequest)
	if a == nil || !a.commit.IsIn(txn) {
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

// writingKey marks a connection with the name of the commit that its transaction will be.
const writingKey = "writing"

// TraceQueryStart and TraceQueryEnd are [node.intercept] for the commits in the database.
func (n *node) TraceQueryStart(ctx context.Context, conn *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	marks := conn.PgConn().CustomData()
	switch {
	case strings.HasPrefix(query.SQL, "begin"):
		clear(marks)
	case strings.HasPrefix(query.SQL, "UPDATE tenure_archive SET position"):
		marks[writingKey] = load.ArchiveRows
	case strings.Contains(query.SQL, "width_bucket"), strings.Contains(query.SQL, "by_ticket"):
		marks[writingKey] = load.OutboxRows
	}
	if a := n.aim.Load(); query.SQL == "commit" && a != nil && marks[writingKey] == a.commit.Name && !a.after {
		n.standStill(a)
	}
	return ctx
}

func (n *node) TraceQueryEnd(_ context.Context, conn *pgx.Conn, end pgx.TraceQueryEndData) {
	writing := conn.PgConn().CustomData()[writingKey]
	if a := n.aim.Load(); end.CommandTag.String() == "COMMIT" && a != nil && writing == a.commit.Name && a.after {
		n.standStill(a)
	}
}

func (n *node) standStill(a *aim) {
	n.aim.CompareAndSwap(a, nil)
	if os.Remove(a.ticket) == nil {
		n.report(check.Report{Kind: check.Reached})
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
	}
}
