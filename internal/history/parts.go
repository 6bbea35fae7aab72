package history

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/internal/kv"
)

// PackParts encodes the keys under a prefix, as etcd's own answer to a read of them. It returns nil for none.
func PackParts(prefix string, parts []kv.Entry) []byte {
	if len(parts) == 0 {
		return nil
	}
	var all pb.RangeResponse
	for _, e := range parts {
		all.Kvs = append(all.Kvs, &mvccpb.KeyValue{Key: []byte(e.Key[len(prefix):]), Value: e.Value, CreateRevision: e.Created})
	}
	data, _ := proto.Marshal(&all) // it has no field that can fail
	return data
}

// UnpackParts is the inverse of [PackParts].
func UnpackParts(prefix string, data []byte) (parts []kv.Entry, _ error) {
	var all pb.RangeResponse
	if err := proto.Unmarshal(data, &all); err != nil {
		return nil, kv.Corrupt(prefix, err)
	}
	for _, part := range all.GetKvs() {
		created := part.GetCreateRevision()
		parts = append(parts, kv.Entry{Key: prefix + string(part.GetKey()), Value: part.GetValue(), Created: created, Modified: created})
	}
	return parts, nil
}
