package load

import (
	"bytes"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// A Commit is a kind of commit that faults are aimed at. It is known by parts of a key and a value that it puts.
type Commit struct {
	Name       string
	key, value string
}

// Commits lists the kinds, the rarest first.
var Commits = []Commit{
	{Name: "handover", key: "elections/@tenure."},
	{Name: "batch-end", key: "/batches/", value: `"finished"`},
	{Name: "signal-receipt", key: "/~steps/", value: `"result":"n`},
	{Name: "tick", key: "/positions/"},
	{Name: "step", key: "records/effects/"},
	{Name: "outcome", key: "records/ledger/"},
	{Name: "numbering", key: "/head"},
	{Name: "cursor", key: "/cursor"},
	{Name: "assignment", key: "/jobs/", value: `"running"`},
}

// ArchiveRows is the commit in the archive's database, which puts no key.
const ArchiveRows = "archive-rows"

// ArchiveCommits is those of an archiver, and of a job's return from the archive.
var ArchiveCommits = []Commit{
	{Name: ArchiveRows, key: "no key of etcd"},
	{Name: "archive-position", key: "/archive", value: `"position"`},
	{Name: "archive-events", key: "/archived"},
	{Name: "archive-recall", key: "/recalled"},
}

// OutboxRows is the commit in the outbox's database by which rows get their tickets, or lose them.
const OutboxRows = "outbox-rows"

// OutboxCommits is those of a relay.
var OutboxCommits = []Commit{
	{Name: OutboxRows, key: "no key of etcd"},
	{Name: "outbox-position", key: "outboxes/positions/"},
}

// IsIn reports whether a request, which may be nil, has a commit of this kind.
func (c Commit) IsIn(request *pb.TxnRequest) bool {
	return slices.ContainsFunc(request.GetSuccess(), func(op *pb.RequestOp) bool {
		put := op.GetRequestPut()
		matches := bytes.Contains(put.GetKey(), []byte(c.key)) && bytes.Contains(put.GetValue(), []byte(c.value))
		return matches || c.IsIn(op.GetRequestTxn())
	})
}
