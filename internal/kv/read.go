package kv

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/rpc"
)

// An Entry is a key as it stood at some revision.
type Entry struct {
	Key      string
	Value    []byte
	Created  int64 // zero if the key was absent, or the entry reports its deletion
	Modified int64
	Lease    clientv3.LeaseID
}

// Exists reports whether the key was there.
func (e Entry) Exists() bool { return e.Created != 0 }

// Revision is what [Modified] compares: zero unless the key was there.
func (e Entry) Revision() int64 {
	if !e.Exists() {
		return 0
	}
	return e.Modified
}

// Decode reads the entry's JSON value. An absent or corrupt key gives the zero T.
func Decode[T any](e Entry) (value T, unknown lossless.Unknown, err error) {
	unknown, err = DecodeInto(e, &value)
	return value, unknown, err
}

// DecodeInto is [Decode] without the copy.
func DecodeInto[T any](e Entry, value *T) (unknown lossless.Unknown, err error) {
	if *value = *new(T); !e.Exists() {
		return nil, nil
	}
	if unknown, err = lossless.DecodeOwn(e.Value, value); err != nil {
		*value = *new(T)
		return nil, Corrupt(e.Key, err)
	}
	return unknown, nil
}

// Encode is the put of a value of one of the library's own types, all of which
// can be written as JSON.
func Encode[T any](key string, value T, unknown lossless.Unknown) Op {
	data, _ := lossless.Encode(value, unknown)
	return Op{Key: key, Value: data}
}

func entryOf(kv *mvccpb.KeyValue) Entry {
	return Entry{string(kv.GetKey()), kv.GetValue(), kv.GetCreateRevision(), kv.GetModRevision(), clientv3.LeaseID(kv.GetLease())}
}

func entriesOf(reply *pb.RangeResponse) []Entry {
	entries := make([]Entry, len(reply.GetKvs()))
	for i, kv := range reply.GetKvs() {
		entries[i] = entryOf(kv)
	}
	return entries
}

func firstEntry(reply *pb.ResponseOp) Entry {
	if kvs := reply.GetResponseRange().GetKvs(); len(kvs) > 0 {
		return entryOf(kvs[0])
	}
	return Entry{}
}

func (s Span) read(revision int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{
		RequestRange: &pb.RangeRequest{Key: []byte(s.Key), RangeEnd: []byte(s.End), Revision: revision},
	}}
}

// once sends a request as the nth try.
func (db *DB) once(ctx context.Context, n int, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	return rpc.Once(ctx, rpc.Patience(db.cfg.Timeout, n), db.call(txn))
}

// repeat sends a request that is safe to repeat until it is answered.
func (db *DB) repeat(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := db.Err(); err != nil {
		return nil, err
	}
	return rpc.Do(ctx, db.cfg.Timeout, db.call(txn))
}

func (db *DB) call(txn *pb.TxnRequest) func(context.Context) (*pb.TxnResponse, error) {
	return func(ctx context.Context) (*pb.TxnResponse, error) {
		if err := db.Err(); err != nil {
			return nil, err
		}
		sent := db.moment()
		reply, err := db.kv.Txn(clientv3.WithRequireLeader(ctx), txn, rpc.Options()...)
		if err == nil {
			db.identity.cluster.Store(reply.GetHeader().GetClusterId())
			db.witness(sent, reply.GetHeader().GetRevision())
		}
		return reply, err
	}
}

// readAll sends reads in as few requests as etcd allows, and returns the
// revision of the first.
func (db *DB) readAll(ctx context.Context, reads []*pb.RequestOp) (replies []*pb.ResponseOp, revision int64, err error) {
	for chunk := range slices.Chunk(reads, stockTxnOps) {
		reply, err := db.repeat(ctx, &pb.TxnRequest{Success: chunk})
		if err != nil {
			return nil, 0, fmt.Errorf("read %q: %w", chunk[0].GetRequestRange().GetKey(), err)
		}
		if revision == 0 {
			revision = reply.GetHeader().GetRevision()
		}
		replies = append(replies, reply.GetResponses()...)
	}
	return replies, revision, nil
}

// Get reads one key, linearizably, and returns the revision of the read. The
// entry has its Key even if it does not exist.
func (db *DB) Get(ctx context.Context, key string) (Entry, int64, error) {
	entries, revision, err := db.GetAll(ctx, key)
	if err != nil {
		return Entry{}, 0, err
	}
	return entries[0], revision, nil
}

// GetAll is [DB.Get] for many keys. Each run of 128 is read at one revision.
func (db *DB) GetAll(ctx context.Context, keys ...string) ([]Entry, int64, error) {
	reads := make([]*pb.RequestOp, len(keys))
	for i, key := range keys {
		reads[i] = Span{Key: key}.read(0)
	}
	replies, revision, err := db.readAll(ctx, reads)
	entries := make([]Entry, len(replies))
	for i, reply := range replies {
		entries[i] = firstEntry(reply)
		entries[i].Key = keys[i]
	}
	return entries, revision, err
}

// Read returns all the keys of each span, which must be few. Each run of 128
// spans is read at one revision.
func (db *DB) Read(ctx context.Context, spans ...Span) ([][]Entry, int64, error) {
	reads := make([]*pb.RequestOp, len(spans))
	for i, span := range spans {
		reads[i] = span.read(0)
	}
	replies, revision, err := db.readAll(ctx, reads)
	entries := make([][]Entry, len(replies))
	for i, reply := range replies {
		entries[i] = entriesOf(reply.GetResponseRange())
	}
	return entries, revision, err
}

// A Page is the start of a span.
type Page struct {
	Entries  []Entry
	More     bool
	Count    int64 // of the keys in the whole span; of [DB.Pages], only the first has it
	Revision int64
}

// Page reads the first keys of a span, at a revision or, for zero, now.
func (db *DB) Page(ctx context.Context, span Span, limit int, revision int64) (Page, error) {
	return db.page(ctx, span, limit, revision, false)
}

// FirstPages is [DB.Page] for many spans, now. Each run of 128 is read at one revision.
func (db *DB) FirstPages(ctx context.Context, limit int, spans ...Span) ([]Page, error) {
	reads := make([]*pb.RequestOp, len(spans))
	for i, span := range spans {
		reads[i] = span.read(0)
		reads[i].GetRequestRange().Limit = int64(limit)
	}
	replies, _, err := db.readAll(ctx, reads)
	pages := make([]Page, len(replies))
	for i, reply := range replies {
		pages[i] = pageOf(reply.GetResponseRange(), 0)
	}
	return pages, err
}

// First is the page's first key, or an absent one.
func (p Page) First() Entry {
	if len(p.Entries) == 0 {
		return Entry{}
	}
	return p.Entries[0]
}

func pageOf(reply *pb.RangeResponse, revision int64) Page {
	return Page{Entries: entriesOf(reply), More: reply.GetMore(), Count: reply.GetCount(), Revision: revision}
}

func (db *DB) page(ctx context.Context, span Span, limit int, revision int64, keysOnly bool) (Page, error) {
	read := span.read(revision)
	read.GetRequestRange().Limit, read.GetRequestRange().KeysOnly = int64(limit), keysOnly
	replies, now, err := db.readAll(ctx, []*pb.RequestOp{read})
	if err != nil {
		return Page{}, err
	}
	if revision == 0 {
		revision = now
	}
	return pageOf(replies[0].GetResponseRange(), revision), nil
}

// Now returns etcd's current revision, linearizably.
func (db *DB) Now(ctx context.Context) (int64, error) {
	_, revision, err := db.Get(ctx, db.Key(formatKey))
	return revision, err
}
