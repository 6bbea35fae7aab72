package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// ErrDraining is the cause of a [LeadFunc]'s context when its group wants the
// term back: to hand it over, because the election was removed, or to stop.
var ErrDraining = errors.New("draining")

// GroupConfig configures a [Group]. The zero value works.
type GroupConfig struct {
	// Grace is how long a callback has to return once its term is wanted back.
	// After that the term is resigned under it. The default is the lease TTL.
	Grace time.Duration
	// Offers is what this member has that some elections need: see [Duty.Needs].
	Offers []string
}

// A Group spreads a changing set of elections evenly over the processes that run
// a group of the same name, on two watches however large the set is. When one of
// N members comes or goes, about 1/N of the elections move.
//
// Each member adds the elections that it is willing to lead, normally all of
// them. Only the member that an election's name prefers campaigns. A holder that
// is no longer preferred waits until its successor is in line, drains, and then
// resigns. If a seat stays empty for a lease TTL or two, as when the preferred
// member has not added it, any other takes it. Placement is only a hint:
// authority comes from the term.
//
// Its methods can be called at any time, from any goroutine.
type Group struct {
	db             *kv.DB
	name           string
	prefix         string // of the members' keys
	self           member
	grace          time.Duration
	log            *zap.Logger
	dirtyChanged   wake.Signal // dirty is not empty
	membersChanged wake.Signal // members has changed

	mu         sync.Mutex
	running    bool
	members    map[string]member
	placements map[string]*placement // by election prefix
	dirty      map[string]struct{}
}

// NewGroup returns this process's member of the named group.
func NewGroup(st *store.Store, name string, cfg GroupConfig) (*Group, error) {
	db := (*kv.DB)(st)
	if err := errors.Join(db.Err(), check.Name("the name", name), check.AtLeast("Grace", cfg.Grace, 0)); err != nil {
		return nil, fmt.Errorf("new group: %w", err)
	}
	return &Group{
		db:             db,
		name:           name,
		prefix:         db.Root().Key(kv.Groups + kv.Escape(name) + "/"),
		self:           member{Member: kv.Member{Node: db.Process().Node, Offers: slices.Clone(cfg.Offers)}},
		grace:          cmp.Or(cfg.Grace, db.Process().Leases.TTL()),
		log:            db.Process().Log.With(zap.String("group", name)),
		dirtyChanged:   wake.New(),
		membersChanged: wake.New(),
		members:        map[string]member{},
		placements:     map[string]*placement{},
		dirty:          map[string]struct{}{},
	}, nil
}

// Add makes this member willing to lead an election.
//
// Adding an election again changes only its needs, unless it is bound to a new
// incarnation, which replaces the old. One whose record is gone is dropped.
func (g *Group) Add(e *Election, duty Duty) error {
	if err := duty.check(e); err != nil {
		return err
	}
	if e.db() != g.db || e.root != g.db.Root().Key(kv.Elections) {
		return e.wrap(check.Refuse("it is not under the group's store"))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.placements[e.prefix]
	if p == nil {
		p = &placement{hash: hash(e.prefix)}
		g.placements[e.prefix] = p
	}
	if p.election == nil || p.election.owner.Incarnation != e.owner.Incarnation {
		p.election = new(*e)
		p.duty = duty
	}
	p.duty.Needs = slices.Clone(duty.Needs)
	g.mark(e.prefix)
	return nil
}

// Remove withdraws this member from an election. It returns at once; a term that
// is held drains, and is then resigned.
func (g *Group) Remove(e *Election) {
	if e == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.placements[e.prefix]; p != nil {
		p.election = nil
		p.duty = Duty{}
		g.mark(e.prefix)
	}
}

// Run takes part in the group until ctx ends. It then drains and resigns every
// term, and returns nil, or [ErrStuck] for each callback that did not return in
// time. It fails early only if the store is closed or etcd denies it. A group
// can run again after it has stopped.
func (g *Group) Run(ctx context.Context) error {
	if !g.setRunning(true) {
		return check.Invalid(fmt.Errorf("group %q is already running", g.name))
	}
	defer g.setRunning(false)
	r, release := openMirror(g.db, g.db.Root().Key(kv.Elections))
	defer release()
	defer r.listen("", func(prefix string, _ line, _ int64) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.mark(prefix)
	})()

	members := g.db.Feeds().Mirror(kv.Prefix(g.prefix), g.applyMembers)
	tasks, ctx := errgroup.WithContext(ctx)
	listening, stopListening := context.WithCancel(context.WithoutCancel(ctx)) // a stop looks for successors
	tasks.Go(func() error { return members.Run(listening) })
	tasks.Go(func() error { return g.stayMember(ctx, members) })
	placing := g.place(ctx, r)
	if placing != nil {
		tasks.Go(func() error { return placing })
	}
	g.awaitSuccessors(r)
	stopListening()
	stuck := g.drainAll()
	if err := errors.Join(tasks.Wait(), stuck); err != nil {
		return fmt.Errorf("group %q: %w", g.name, err)
	}
	return nil
}

func (g *Group) setRunning(running bool) (changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	changed = g.running != running
	if changed {
		g.running = running
		clear(g.members)
	}
	return changed
}

// mark asks for an election to be reviewed. The caller holds the mutex.
func (g *Group) mark(prefix string) {
	if g.placements[prefix] != nil {
		g.dirty[prefix] = struct{}{}
		g.dirtyChanged.Raise()
	}
}

func (g *Group) markAll() {
	for prefix := range g.placements {
		g.mark(prefix)
	}
}
