package e2e_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tenure/tenure/internal/testkit"
)

// packed is in the keys whose values are binary, and are dumped in base64.
const packed = "/earlier/"

// dump has a line for each key: its create revision, its last revision, whether it is
// on a lease, the key and the value, with tabs between. Revisions are part of the
// data: they are tokens and incarnations, and they order jobs and events.
func dump(t *testing.T, etcd *Etcd) string {
	var text strings.Builder
	for _, kv := range Must(etcd.Client().Get(Context(t), "/tenure/", clientv3.WithPrefix()))(t).Kvs {
		value := string(kv.GetValue())
		if strings.Contains(string(kv.GetKey()), packed) {
			value = base64.StdEncoding.EncodeToString(kv.GetValue())
		}
		require.NotContains(t, value, "\n")
		fmt.Fprintf(&text, "%d\t%d\t%t\t%s\t%s\n", kv.GetCreateRevision(), kv.GetModRevision(), kv.GetLease() != 0, kv.GetKey(), value)
	}
	return text.String()
}

// load starts an etcd that holds a dump, with each key at its revisions. The keys
// that were on leases stay until expire is called.
func load(t *testing.T, text string) (etcd *Etcd, expire func()) {
	etcd = Start(t)
	ctx, client := Context(t), etcd.Client()
	lease := Must(client.Grant(ctx, int64(2*Patience.Seconds())))(t).ID
	puts, last := map[int64][]clientv3.Op{}, int64(0)
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), "\t", 5)
		created, modified := Must(strconv.ParseInt(fields[0], 10, 64))(t), Must(strconv.ParseInt(fields[1], 10, 64))(t)
		if strings.Contains(fields[3], packed) {
			fields[4] = string(Must(base64.StdEncoding.DecodeString(fields[4]))(t))
		}
		put := clientv3.OpPut(fields[3], fields[4])
		if fields[2] == "true" {
			put = clientv3.OpPut(fields[3], fields[4], clientv3.WithLease(lease))
		}
		if puts[created] = append(puts[created], put); modified != created {
			puts[modified] = append(puts[modified], put)
		}
		last = max(last, modified)
	}
	for revision := int64(2); revision <= last; revision++ {
		ops := []clientv3.Op{clientv3.OpPut("/testkit", "")}
		for some := range slices.Chunk(puts[revision], 64) { // etcd limits the operations at each level
			ops = append(ops, clientv3.OpTxn(nil, some, nil))
		}
		Must(client.Txn(ctx).Then(ops...).Commit())(t)
	}
	require.Equal(t, strings.ReplaceAll(text, "\r\n", "\n"), dump(t, etcd))
	return etcd, sync.OnceFunc(func() { Must(client.Revoke(ctx, lease))(t) })
}
