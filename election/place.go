package election

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/store"
)

// A placement is one election of a group, and what this member does about it.
type placement struct {
	election *Election // nil once removed
	duty     Duty
	hash     uint64
	vacant   time.Time // since when the seat has been seen empty

	loop     *loop // nil if there is none
	standIn  bool  // the loop only takes a seat that was left empty
	stop     context.CancelCauseFunc
	draining *time.Timer // fences the loop off; nil unless it was told to stop
}

// place reviews the elections that something has happened to, until ctx ends.
func (g *Group) place(ctx context.Context, r *mirror) error {
	sweep := time.NewTicker(g.db.Process().Leases.TTL())
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-g.dirtyChanged:
		case <-sweep.C:
			g.mu.Lock()
			g.markAll()
			g.mu.Unlock()
		}
		g.mu.Lock()
		dirty := g.dirty
		g.dirty = map[string]struct{}{}
		g.mu.Unlock()
		for prefix := range dirty {
			// The mirror calls the group under its own mutex, so it is read outside ours.
			if err := g.review(ctx, prefix, r.line(prefix)); err != nil {
				return err
			}
		}
	}
}

func (g *Group) review(ctx context.Context, prefix string, q line) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.placements[prefix]
	if p == nil || ctx.Err() != nil {
		return nil
	}
	if err := p.reap(); err != nil {
		return err
	}
	if len(q) > 0 {
		p.vacant = time.Time{}
	} else if p.vacant.IsZero() {
		p.vacant = time.Now()
	}

	preferred := prefer(g.members, p.hash, p.duty.Needs)
	able := p.election != nil && g.self.meets(p.duty.Needs)
	switch {
	case p.loop != nil:
		if !able || p.loop.election != p.election || preferred != g.self.Node && p.shouldYield(preferred, q) {
			p.drain(g.grace)
		}
	case p.election == nil:
		delete(g.placements, prefix)
	case able && preferred == g.self.Node:
		g.start(ctx, p, false)
	case able && len(q) == 0 && time.Since(p.vacant) >= g.db.Process().Leases.TTL():
		p.vacant = time.Time{}
		g.start(ctx, p, true)
	}
	return nil
}

// shouldYield decides for a member that is not preferred. It leaves the line at
// once, but the seat only when the preferred member is there to take it.
func (p *placement) shouldYield(preferred string, q line) bool {
	if p.loop.term.Load() == nil && !p.standIn {
		return true
	}
	return slices.ContainsFunc(q, func(c candidate) bool { return c.node == preferred })
}

func (g *Group) start(ctx context.Context, p *placement, standIn bool) {
	prefix := p.election.prefix
	ctx, p.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	p.standIn = standIn
	p.loop = p.election.startLoop(ctx, p.duty, !standIn, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.mark(prefix)
	})
}

func (p *placement) drain(limit time.Duration) {
	if l := p.loop; p.draining == nil {
		p.stop(ErrDraining)
		p.draining = time.AfterFunc(limit, func() { l.fenceOff() })
	}
}

// reap forgets a loop that has ended, and returns an error that the group cannot
// get past. Until a loop has ended no other starts, so callbacks never overlap.
func (p *placement) reap() error {
	l := p.loop
	if l == nil {
		return nil
	}
	select {
	case <-l.done:
	default:
		return nil
	}
	p.stop(nil)
	if p.draining != nil {
		p.draining.Stop()
	}
	p.loop = nil
	p.stop = nil
	p.draining = nil
	switch {
	case errors.Is(l.err, store.ErrNotFound):
		if p.election == l.election {
			p.election = nil
			p.duty = Duty{}
		}
	case !p.standIn:
		return l.err
	}
	return nil
}
