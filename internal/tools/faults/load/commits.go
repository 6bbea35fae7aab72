package load

import (
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure/tenure/internal/tools/faults/check"
)

// A Commit is a kind of commit that faults are aimed at. It is known by parts of a key and a value that it puts.
// Those parts must not be content, which can be encrypted.
type Commit struct {
	Name       string
	key, value string
}

// Commits lists the kinds, the rarest first.
var Commits = []Commit{
	{Name: "handover", key: "elections/@tenure."},
	{Name: "batch-end", key: "/batches/", value: `"finished"`},
	{Name: "signal-receipt", key: "/~steps/", value: `"kind":"signal","state":"succeeded"`},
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
		return c.puts(string(put.GetKey()), string(put.GetValue())) || c.IsIn(op.GetRequestTxn())
	})
}

func (c Commit) puts(key, value string) bool {
	return strings.Contains(key, c.key) && strings.Contains(value, c.value)
}

// Unseen names those of [Commits] that are nowhere in a history. No fault can have been aimed at them.
func Unseen(changes []check.Change) (names []string) {
	for _, commit := range Commits {
		isIt := func(c check.Change) bool { return c.Created != 0 && commit.puts(check.Prefix+c.Key, c.Value) }
		if !slices.ContainsFunc(changes, isIt) {
			names = append(names, commit.Name)
		}
	}
	return names
}
