package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A unique job holds a claim on its key until its outcome. A debounced job holds one until it is
// first assigned. The claim's key names the job, and is written and deleted only in a commit that
// also writes the job's record.

// A claim is the value of such a key.
type claim struct {
	Job string `json:"job"`
	// These are for a debounced job.
	Enqueued stamp.Time `json:"enqueued,omitempty"`
	Latest   stamp.Time `json:"latest,omitempty"` // its start is not put off beyond this
}

// An Enqueued says what an enqueue came to.
type Enqueued struct {
	// ID is the job's own, or that of the job which holds its claim.
	ID string
	// Duplicate says that the holder was left as it was, and Replaced that it was debounced.
	Duplicate, Replaced bool
}

// Digest makes one short name of several texts.
func Digest(texts ...string) string {
	h := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(h, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// claimKey is the key that the job holds if it has not reached its outcome, or empty.
func (q Queue) claimKey(r *Record) string {
	switch {
	case r.Unique != "" && r.Tenant != "":
		return q.claims + uniqueDir + kv.Escape(r.Unique) + "/" + kv.Escape(r.Tenant)
	case r.Unique != "":
		return q.claims + uniqueDir + kv.Escape(r.Unique)
	case r.Debounce != "":
		return q.claims + debounceDir + Digest(r.Kind, r.Tenant, r.Debounce)
	}
	return ""
}

// releaseClaim adds the delete of the job's claim, if it has one, to ops.
func (q Queue) releaseClaim(ops []kv.Op, r *Record) []kv.Op {
	key := q.claimKey(r)
	if key == "" || r.State.Final() {
		return ops
	}
	return append(slices.Clip(ops), kv.Delete(key))
}

// takeClaim adds the claim of a unique job to w, which then fails with [kv.ErrExists] if another
// job holds that.
func (q Queue) takeClaim(w kv.Write, j *Job) kv.Write {
	if j.Unique == "" {
		return w
	}
	key := q.claimKey(&j.Record)
	taken := fmt.Errorf("an unfinished job with its unique key %w", kv.ErrExists)
	w.Guards = append(w.Guards, kv.Absent(key).Or(taken))
	w.Ops = append(w.Ops, kv.Encode(key, claim{Job: j.ID}, nil))
	return w
}

// A claimant makes the writes of a job that is unique or debounced. Each is guarded by the state
// of the claim that it was made for, and is made anew if that has changed.
type claimant struct {
	queue    Queue
	key      string
	template *Template
	job      Job
	create   kv.Write // stores the job, without its claim
	report   func(Enqueued)
}

// write is the write for the claim's key as it was found.
func (c *claimant) write(found kv.Entry) kv.Write {
	holder, _, _ := kv.Decode[claim](found) // a corrupt one has no holder
	if holder.Job == "" {
		return c.take(found)
	}
	// A corrupt record is deleted without its claim, which is then free for the taking.
	holderExists := kv.Present(c.queue.jobKey(holder.Job)).OrRebuild(func(kv.Entry) kv.Write { return c.take(found) })
	w := kv.Write{Verb: c.create.Verb, Name: holder.Job, Guards: []kv.Guard{c.unchanged(found), holderExists}}
	if c.job.Unique != "" {
		c.report(Enqueued{ID: holder.Job, Duplicate: true})
		return w
	}
	c.report(Enqueued{ID: holder.Job, Replaced: true})
	w.Ops = c.debounce(holder)
	return w
}

func (c *claimant) unchanged(found kv.Entry) kv.Guard {
	return kv.Modified(c.key, found.Revision()).OrRebuild(c.write)
}

// take stores the job as the claim's holder.
func (c *claimant) take(found kv.Entry) kv.Write {
	c.report(Enqueued{ID: c.job.ID})
	held := claim{Job: c.job.ID}
	w := c.create
	w.Claims = true
	if d := c.template.Debounce; d != nil {
		held.Enqueued = c.job.Enqueued
		held.Latest = c.job.Enqueued.Add(d.Longest())
		w.Supersedes = true
	}
	w.Guards = append([]kv.Guard{c.unchanged(found)}, w.Guards...)
	w.Ops = append(slices.Clip(w.Ops), kv.Encode(c.key, held, nil))
	return w
}

// debounce gives the waiting job this one's arguments, and puts off its start.
//
// It leaves the claim as it is, so enqueues that race do not refuse each other: the last one wins.
// Past the longest wait it leaves the record alone too. Otherwise a stream of enqueues would
// refuse every assignment, which compares the record.
func (c *claimant) debounce(holder claim) []kv.Op {
	j := c.job
	now := j.Enqueued
	body := kv.Op{Key: c.queue.partKey(holder.Job, bodyPart), Value: c.template.encode()}
	if now >= holder.Latest {
		return []kv.Op{body}
	}
	j.Enqueued = holder.Enqueued
	j.At = min(j.At, holder.Latest)
	return []kv.Op{{Key: c.queue.jobKey(holder.Job), Value: j.encode(), Traced: true}, body}
}
