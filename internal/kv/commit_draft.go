package kv

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/base/backoff"
)

// A write whose content must first be encrypted, or stored outside etcd, needs I/O to be made. It is a draft until it is committed.
// So it can be staged and passed around like any other.

// ErrOutdated is the failure of a guard from [Guard.OrRemake].
var ErrOutdated = errors.New("what it was made from has changed")

// OrRemake returns g for a [Write.Basis]. If it fails, forget is called, unless that is nil, and the commit's drafts are made anew.
func (g Guard) OrRemake(forget func()) Guard {
	g.Err = ErrOutdated
	g.broken = forget
	return g
}

// A Maker makes the write of a draft. It is given all the writes of the commit, and reports a failure in [Write.Err].
type Maker func(ctx context.Context, commit []Write) Write

// Later returns a draft, which w only names.
func (w Write) Later(maker Maker) Write {
	w.draft = &draft{maker: maker}
	return w
}

// A draft keeps its write, so that a commit which is tried again stores nothing twice.
type draft struct {
	maker Maker

	mu   sync.Mutex
	made *Write
}

func (d *draft) write(ctx context.Context, commit []Write) Write {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.made != nil {
		return *d.made
	}
	w := d.maker(WithRider(ctx, nil), commit)
	if w.Err == nil {
		d.made = &w
	}
	return w
}

func (d *draft) discard() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.made = nil
}

// Made returns the write of a draft, as it is in a commit of its own. Any other write it returns as it is.
func (w Write) Made(ctx context.Context) Write {
	if w.draft == nil || w.Err != nil {
		return w
	}
	return w.draft.write(ctx, nil)
}

func isDraft(w Write) bool { return w.draft != nil }

// makeDrafts returns the writes with each draft made. It fails if any is malformed, if possible before it does any I/O.
func makeDrafts(ctx context.Context, writes []Write) ([]Write, error) {
	for i := range writes {
		if w := &writes[i]; w.Err != nil {
			return nil, &Refusal{Index: i, Write: w.String(), Err: w.Err}
		}
	}
	if !slices.ContainsFunc(writes, isDraft) {
		return writes, nil
	}
	made := slices.Clone(writes)
	for i, w := range writes {
		if w.draft == nil {
			continue
		}
		made[i] = w.draft.write(ctx, writes)
		made[i].Origin = w.Origin
		if made[i].Err != nil {
			return nil, &Refusal{Index: i, Write: w.String(), Err: made[i].Err}
		}
	}
	return made, nil
}

// maxRemakes bounds the tries at a commit whose drafts are outdated each time.
const maxRemakes = 5

func (c *Committer) commit(ctx context.Context, writes []Write) (int64, error) {
	if !slices.ContainsFunc(writes, isDraft) {
		return c.send(ctx, writes)
	}
	var pace backoff.Loop
	for remakes := 0; ; remakes++ {
		made, err := makeDrafts(ctx, writes)
		if err != nil {
			return 0, err
		}
		revision, err := c.send(ctx, made)
		refusal, refused := errors.AsType[*Refusal](err)
		if !refused || !errors.Is(err, ErrOutdated) || !isDraft(writes[refusal.Index]) || remakes == maxRemakes || !pace.Wait(ctx) {
			return revision, err
		}
		for _, w := range writes {
			if isDraft(w) {
				w.draft.discard()
			}
		}
	}
}
