package kv

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/lossless"
)

// An Entry is a key as it stood at some revision.
type Entry struct {
	Key      string
	Value    []byte
	Created  int64 // zero if the key was absent, or the entry reports its deletion
	Modified int64
	Version  int64 // how often it has been written since it was created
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
	*value = *new(T)
	if !e.Exists() {
		return nil, nil
	}
	unknown, err = lossless.DecodeOwn(e.Value, value)
	if err != nil {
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
	return Entry{
		Key:      string(kv.GetKey()),
		Value:    kv.GetValue(),
		Created:  kv.GetCreateRevision(),
		Modified: kv.GetModRevision(),
		Version:  kv.GetVersion(),
		Lease:    clientv3.LeaseID(kv.GetLease()),
	}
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
