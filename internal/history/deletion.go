package history

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/rpc"
)

const deletionsDir = "archive/deleted/"

// A Sort is one sort of thing that the archive holds.
type Sort string

// The sorts. The place of a job or a batch is its queue, that of an event its topic, and that of a call its webhook.
const (
	Jobs    Sort = "jobs"
	Batches Sort = "batches"
	Events  Sort = "events"
	Calls   Sort = "calls"
	Audit   Sort = "audit"
	Samples Sort = "samples"
	// Blobs is those in the archive that rows name.
	Blobs Sort = "blobs"
)

// A Deletion is a key that tells the archiver what a person has deleted. The archiver deletes that too, and then the key. So a delete
// needs neither the archive's database nor that it is up.
type Deletion struct {
	Sort  Sort
	Place string
	// ID and Incarnation name a job or a batch, or an event and its revision. Without them the deletion is of all that the place has of its sort.
	ID          string
	Incarnation int64
	// Revision is that of the delete. Nothing later is affected.
	Revision int64
}

// DeletionsSpan has all the deletions that the archiver has yet to carry out.
func DeletionsSpan(root kv.Root) kv.Span { return kv.Prefix(root.Key(deletionsDir)) }

func (d *Deletion) key(root kv.Root) string {
	key := root.Key(deletionsDir + string(d.Sort) + "/" + kv.Escape(d.Place) + "/")
	if d.ID == "" {
		return key
	}
	return key + kv.Escape(d.ID) + "/" + strconv.FormatInt(d.Incarnation, 10)
}

// Put is the write to commit with the delete.
func (d *Deletion) Put(root kv.Root) kv.Write {
	return kv.Write{Verb: "tell the archive of a delete", Ops: []kv.Op{{Key: d.key(root), Repeatable: true}}}
}

// Done is the write that removes the deletion, unless it has been made again since it was read.
func (d *Deletion) Done(root kv.Root) kv.Write {
	key := d.key(root)
	superseded := func(kv.Entry) kv.Write { return kv.Write{Verb: "finish a delete"} }
	return kv.Write{Verb: "finish a delete", Guards: []kv.Guard{kv.Modified(key, d.Revision).OrRebuild(superseded)}, Ops: []kv.Op{kv.Delete(key)}}
}

// DecodeDeletion reads a key in the [DeletionsSpan].
func DecodeDeletion(root kv.Root, e kv.Entry) Deletion {
	var parts [4]string
	copy(parts[:], strings.Split(e.Key[len(root)+len(deletionsDir):], "/"))
	d := Deletion{Sort: Sort(parts[0]), Revision: e.Modified}
	d.Place, _ = kv.Unescape(parts[1])
	d.ID, _ = kv.Unescape(parts[2])
	d.Incarnation, _ = strconv.ParseInt(parts[3], 10, 64)
	return d
}

// Deletions is those of one sort that the archiver has yet to carry out. The value of each is its revision.
type Deletions map[Key]int64

// ReadDeletions reads those of one queue, or of all if that is empty. Read them before the rows that they are to hide.
func ReadDeletions(ctx context.Context, db *kv.DB, sort Sort, queue string) (Deletions, error) {
	dir := db.Root().Key(deletionsDir + string(sort) + "/")
	if queue != "" {
		dir += kv.Escape(queue) + "/"
	}
	all := Deletions{}
	for e, err := range db.Reader().Scan(ctx, kv.Prefix(dir)) {
		if err != nil {
			return nil, err
		}
		d := DecodeDeletion(db.Root(), e)
		all[Key{Queue: d.Place, ID: d.ID, Incarnation: d.Incarnation}] = d.Revision
	}
	return all, nil
}

// Hide reports whether a record has been deleted, by itself or with its queue.
func (all Deletions) Hide(r *Record) bool {
	return r.Revision <= max(all[r.Key], all[Key{Queue: r.Queue}])
}

// CommitDelete commits the writes of a delete, together with its deletions if the store has an archive.
func CommitDelete(ctx context.Context, db *kv.DB, writes []kv.Write, deletions ...Deletion) error {
	var tell kv.Write
	for _, d := range deletions {
		w := d.Put(db.Root())
		tell.Verb = w.Verb
		tell.Ops = append(tell.Ops, w.Ops...)
	}
	// The commit is first sent as if there were no archive, so it needs no read.
	key := db.Root().Key(stateKey)
	var ifArchived func(found kv.Entry) kv.Write
	ifArchived = func(found kv.Entry) kv.Write {
		if state, err := DecodeState(found); err != nil || state.ID != "" {
			return tell
		}
		return kv.Write{Verb: tell.Verb, Guards: []kv.Guard{kv.Modified(key, found.Revision()).OrRebuild(ifArchived)}}
	}
	_, err := db.Committer().Commit(ctx, append(slices.Clip(writes), ifArchived(kv.Entry{}))...)
	return err
}

// CommitDeleteEvenIfFull is [CommitDelete], but leaves the archive untold if etcd takes nothing but deletes.
func CommitDeleteEvenIfFull(ctx context.Context, db *kv.DB, writes []kv.Write, deletions ...Deletion) error {
	if !errors.Is(db.Committer().CheckSpace(ctx), rpc.ErrNoSpace) {
		return CommitDelete(ctx, db, writes, deletions...)
	}
	_, err := db.Committer().Commit(ctx, writes...)
	if err == nil {
		WarnOfUntold(ctx, db)
	}
	return err
}

// WarnOfUntold logs that a delete on a full etcd has not reached the archive, if there is one.
func WarnOfUntold(ctx context.Context, db *kv.DB) {
	if state, _ := ReadState(ctx, db); state.ID != "" {
		db.Process().Log.Warn(`etcd is too full to tell the archive of a delete, so what that has copied stays there: once there is room, remove it with "tenure jobs purge"`)
	}
}
