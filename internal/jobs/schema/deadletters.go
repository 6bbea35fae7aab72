package schema

import (
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// RecordBytes is about what a record takes in etcd.
const RecordBytes = 512

// A Source is the jobs of one kind and one tenant. It is the least that dead letters can keep out of a queue.
type Source struct{ Kind, Tenant string }

// Source is the job's.
func (r *Record) Source() Source { return Source{Kind: r.Kind, Tenant: r.Tenant} }

// A Pile is some dead letters.
type Pile struct {
	Count int
	Bytes int64
}

// Fill is the part of a queue's cap that the pile takes, by count or by size. At 1 it has reached the cap.
// l must have its defaults.
func (p Pile) Fill(l *Limits) (fill float64) {
	if l.MaxDeadLetters > 0 {
		fill = float64(p.Count) / float64(l.MaxDeadLetters)
	}
	if l.MaxDeadLetterBytes > 0 {
		fill = max(fill, float64(p.Bytes)/float64(l.MaxDeadLetterBytes))
	}
	return fill
}

// DeadLetters counts a queue's failed jobs. Nothing deletes those by default, so at a cap they keep new jobs out instead.
type DeadLetters struct {
	Total    Pile
	BySource map[Source]Pile
}

// Add counts a job in or, for a delta of -1, out. It reports false for one that is no dead letter.
func (d *DeadLetters) Add(r *Record, delta int) bool {
	if r.State != Failed || r.Trimmed {
		return false
	}
	if d.BySource == nil {
		d.BySource = map[Source]Pile{}
	}
	plus := func(p Pile) Pile {
		return Pile{Count: p.Count + delta, Bytes: p.Bytes + int64(delta)*(int64(r.Size)+RecordBytes)}
	}
	source := r.Source()
	d.Total = plus(d.Total)
	d.BySource[source] = plus(d.BySource[source])
	if d.BySource[source].Count == 0 {
		delete(d.BySource, source)
	}
	return true
}

// A source is refused once it has this part of the cap.
const largeShare = 0.1

// ToRefuse says whose jobs a queue at its cap refuses: those of the sources that have a large share. If the dead letters
// come to twice the cap even with each source counted only up to that share, it refuses all.
func (d *DeadLetters) ToRefuse(l *Limits) (sources []Source, all bool) {
	var spread float64
	for source, pile := range d.BySource {
		fill := pile.Fill(l)
		spread += min(fill, largeShare)
		if fill >= largeShare {
			sources = append(sources, source)
		}
	}
	if spread >= 2 {
		return nil, true
	}
	return sources, false
}

func (q Queue) refusedKey(s Source) string {
	return q.prefix + refusedDir + kv.Escape(s.Kind) + "/" + kv.Escape(s.Tenant)
}

// ParseSource reads the name that [Queue.ParseKey] gives for a [RefusedKey].
func ParseSource(name string) (s Source) {
	kind, tenant, _ := strings.Cut(name, "/")
	s.Kind, _ = kv.Unescape(kind)
	s.Tenant, _ = kv.Unescape(tenant)
	return s
}

func (s Source) String() string {
	if s.Tenant == "" {
		return fmt.Sprintf("kind %q", s.Kind)
	}
	return fmt.Sprintf("kind %q of tenant %q", s.Kind, s.Tenant)
}

// sourceHasRoom holds unless the leader has marked the source as refused.
func (q Queue) sourceHasRoom(s Source) kv.Guard {
	guard := kv.Absent(q.refusedKey(s))
	guard.Explain = func(kv.Entry) error {
		const remedy = `retry or purge them, as "tenure jobs dead-letters" shows, or raise the queue's MaxDeadLetters`
		return fmt.Errorf("%w: queue %q is at its cap, and many are of %v; %s", ErrDeadLettersFull, q.Name, s, remedy)
	}
	return guard
}

// A Refusal says whether a source's jobs are to be refused.
type Refusal struct {
	Source  Source
	Refused bool
}

// SetRefusal is the write of a [Refusal].
func (q Queue) SetRefusal(r Refusal) kv.Write {
	op := kv.Delete(q.refusedKey(r.Source))
	if r.Refused {
		op = kv.Op{Key: op.Key}
	}
	return kv.Write{Verb: "mark the jobs of kind", Name: r.Source.Kind, Ops: []kv.Op{op}}
}
