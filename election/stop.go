package election

import (
	"errors"
	"time"
)

// successorTimeout bounds how long a member that stops goes on leading for the sake of
// a successor that is getting ready.
const successorTimeout = 2 * time.Second

// awaitSuccessors drains each loop at once, unless its successor needs time to prepare.
func (g *Group) awaitSuccessors(r *mirror) {
	timeout := time.NewTimer(successorTimeout)
	defer timeout.Stop()
	inLine := map[string]bool{}
	for {
		kept := g.drainExcept(func(prefix string, p *placement) bool {
			return p.duty.Prepare != nil && !inLine[prefix] && p.loop.term.Load() != nil && g.hasSuccessor(p)
		})
		if len(kept) == 0 {
			return
		}
		moved := false
		for _, prefix := range kept {
			inLine[prefix] = len(r.line(prefix)) != 1
			moved = moved || inLine[prefix]
		}
		if !moved {
			select {
			case <-g.dirtyChanged:
			case <-timeout.C:
				return
			}
		}
	}
}

// drainExcept drains the loops that are not to be kept, and returns the others'
// prefixes.
func (g *Group) drainExcept(keep func(prefix string, p *placement) bool) (kept []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for prefix, p := range g.placements {
		switch {
		case p.loop == nil || p.draining != nil:
		case keep(prefix, p):
			kept = append(kept, prefix)
		default:
			p.drain(g.grace)
		}
	}
	return kept
}

func (g *Group) hasSuccessor(p *placement) bool {
	for _, m := range g.members {
		if m.Node != g.self.Node && m.meets(p.duty.Needs) {
			return true
		}
	}
	return false
}

func (g *Group) drainAll() error {
	deadline := time.Now().Add(g.grace)
	g.drainExcept(func(string, *placement) bool { return false })
	var loops []*loop
	g.mu.Lock()
	for _, p := range g.placements {
		if p.loop != nil {
			loops = append(loops, p.loop)
		}
	}
	g.mu.Unlock()

	var stuck []error
	for _, l := range loops {
		if err := l.wait(deadline); errors.Is(err, ErrStuck) {
			stuck = append(stuck, err)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.placements {
		_ = p.reap() // the group is stopping anyway
	}
	return errors.Join(stuck...)
}
