package kv

import (
	"fmt"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A Write is guards, and the operations to apply if all of them hold.
type Write struct {
	// Verb and Name describe the write in errors, as in: enqueue job "o-1".
	Verb, Name string
	Guards     []Guard
	Ops        []Op
	// Origin, if set, is the store that the write was made for. One on another cluster
	// refuses it.
	Origin *Origin
	// Claims says that the first guard is on a key that the write claims: see commit_claim.go.
	// Supersedes lets it take that claim from an earlier write of the same commit.
	Claims, Supersedes bool
	// Waives is a key whose [Guard.Waivable] guards this write makes needless.
	Waives string
	// Counted is set if the write counts towards a limit, which others of its commit may share.
	Counted *Counted
	// Basis is more guards, on what the write's content was made from. They stay if the write is rebuilt.
	Basis []Guard
	// Kind and Tenant are those of a new run, for a signal in the same commit.
	Kind, Tenant string
	// Subject is what a user has made it from, for tests to look at.
	Subject any
	// Err, if set, says why the write could not be made. It fails the commit.
	Err error

	draft *draft // see [Write.Later]
}

// guard returns one of its guards, of which those of its basis come last.
func (w *Write) guard(n int) *Guard {
	if n < len(w.Guards) {
		return &w.Guards[n]
	}
	return &w.Basis[n-len(w.Guards)]
}

func (w *Write) guards() int { return len(w.Guards) + len(w.Basis) }

// replacing returns w as it takes the place of another write in a commit.
func (w Write) replacing(old *Write) Write {
	w.Origin = old.Origin
	w.Basis = old.Basis
	return w
}

func (w Write) String() string {
	switch {
	case w.Verb == "":
		return "zero Write"
	case w.Name == "":
		return w.Verb
	}
	return fmt.Sprintf("%s %.300q", w.Verb, w.Name)
}

// An Op puts one key, or deletes a span.
type Op struct {
	Key   string
	Value []byte
	Lease clientv3.LeaseID
	// Ordered adds the write's position in its commit to Value, a JSON object, as
	// "pos". Keys written together share a revision, so their order would otherwise
	// be lost. Traced adds the trace context of the commit, as "trace".
	Ordered, Traced bool
	// Repeatable lets several writes of a commit have this put, which must then be the same in each.
	Repeatable bool

	remove bool
	end    string
}

// Delete removes one key.
func Delete(key string) Op { return Op{Key: key, remove: true} }

// DeleteSpan removes a span.
func DeleteSpan(span Span) Op { return Op{Key: span.Key, end: span.End, remove: true} }

func (op Op) span() Span { return Span{Key: op.Key, End: op.end} }

func (op Op) stamped(position int, trace string) Op {
	if op.Ordered && position > 0 {
		op.Value = withField(op.Value, `"pos":`+strconv.Itoa(position))
	}
	if op.Traced && trace != "" {
		op.Value = withField(op.Value, `"trace":`+strconv.Quote(trace)) // it is printable ASCII
	}
	return op
}

func withField(object []byte, field string) []byte {
	value := append(append(make([]byte, 0, len(object)+len(field)+1), '{'), field...)
	if len(object) > len("{}") {
		value = append(value, ',')
	}
	return append(value, object[1:]...)
}

func (op Op) request() *pb.RequestOp {
	if op.remove {
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{
			RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(op.Key), RangeEnd: []byte(op.end)},
		}}
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{
		RequestPut: &pb.PutRequest{Key: []byte(op.Key), Value: op.Value, Lease: int64(op.Lease)},
	}}
}

// framing exceeds what protobuf spends on one compare or operation.
const framing = 40

// size is an upper bound on the bytes that the write adds to a request.
func (w Write) size() int {
	size := 0
	for n := range w.guards() {
		g := w.guard(n)
		// The key is sent to be compared, probed and perhaps seeded.
		size += 3*(len(g.Key)+len(g.End)+framing) + len(g.value) + len(g.Seed)
	}
	for _, op := range w.Ops {
		size += len(op.Key) + len(op.end) + len(op.Value) + framing
	}
	return size
}
