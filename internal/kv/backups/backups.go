// Package backups keeps a list in etcd of the backups that have been made, so that any node can show it. A backup is of all of etcd, so
// the list lies under no store's prefix.
package backups

import (
	"context"
	"encoding/json"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv/rpc"
)

const (
	prefix   = "tenure.backups/"
	keepFor  = 30 * 24 * time.Hour
	mostRead = 1000
	patience = 5 * time.Second
)

// A Record is the value of one key.
type Record struct {
	TakenAt      time.Time `json:"taken_at"`
	Host         string    `json:"host"`
	File         string    `json:"file"`
	Revision     int64     `json:"revision"`
	ArchiveBytes int64     `json:"archive_bytes,omitempty"`
}

// keyOf sorts by time, and leaves one record for each minute.
func keyOf(at time.Time) string { return prefix + at.UTC().Format("20060102T1504Z") }

// Note adds one, and deletes those that are too old.
func Note(ctx context.Context, client *clientv3.Client, r Record) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	put := clientv3.OpPut(keyOf(r.TakenAt), string(value))
	trim := clientv3.OpDelete(prefix, clientv3.WithRange(keyOf(r.TakenAt.Add(-keepFor))))
	_, err = rpc.Do(ctx, patience, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).Then(put, trim).Commit()
	})
	return err
}

// List returns the latest, newest first.
func List(ctx context.Context, client *clientv3.Client) (records []Record, _ error) {
	found, err := rpc.Do(ctx, patience, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByKey, clientv3.SortDescend), clientv3.WithLimit(mostRead))
	})
	if err != nil {
		return nil, err
	}
	for _, entry := range found.Kvs {
		var r Record
		if json.Unmarshal(entry.GetValue(), &r) == nil {
			records = append(records, r)
		}
	}
	return records, nil
}
