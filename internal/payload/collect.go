package payload

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// The collector works in passes. Any process that has a place can begin the next, by writing that place's key in etcd. A pass lists the
// blobs, and then looks for their names in all of etcd and in the archive. Those that nothing names are suspects. One that is still
// a suspect two passes later, and has been one for the time that backups need, is deleted.
//
// A writer reads the number of passes before it stores a blob, and its commit holds only until the second pass after that. So what a
// pass deletes can never be named again.

const (
	// DefaultKeep is twice as long as "tenure serve" keeps its backups.
	DefaultKeep = 48 * time.Hour
	// passesPerKeep is how many passes come in that time.
	passesPerKeep = 8
	// hurriedKeep takes its place while blobs that no row names fill a quarter of the archive.
	hurriedKeep = time.Minute

	lookEvery    = 10 * time.Second
	passPatience = time.Hour
	// restFor keeps the passes to a twentieth of a process's time.
	restFor = 20
	// maxSuspects bounds the ledger. Any more wait for their turn.
	maxSuspects = 1_000_000

	ledgerName = "ledger"
)

func (k *Keeper) passesKey(p Place) string { return k.key(passesDir + string(p)) }

// freshSince holds until two more passes have begun.
func (p *place) freshSince(passes kv.Entry) kv.Guard {
	return kv.WrittenFewerThan(p.keeper.passesKey(p.name), passes.Version+2).OrRemake(nil)
}

// A beginning is the value of that key.
type beginning struct {
	At stamp.Time `json:"at"`
	// Ledgers is the ids of the ledger that the pass has found, and of the one that it will leave.
	Ledgers []string `json:"ledgers,omitempty"`
}

// A ledger is the suspects. It is kept beside the blobs.
//
// One whose id etcd does not know is from before a restore, or from a copy of the cluster that uses the same place. It is begun
// anew. So two such copies delete nothing for as long as both run.
type ledger struct {
	ID       string     `json:"id"`
	Suspects []suspects `json:"suspects,omitempty"`
}

// suspects is those that one pass has found.
type suspects struct {
	Since stamp.Time `json:"since"`
	Pass  int64      `json:"pass"`
	Names []string   `json:"names"`
}

// A Tally is what the last pass over a place has found.
type Tally struct {
	At      stamp.Time `json:"at"`
	Blobs   int        `json:"blobs,omitempty"`
	Unnamed int        `json:"unnamed,omitempty"`
	Problem string     `json:"problem,omitempty"`
}

func (p *place) keepCollected(ctx context.Context) error {
	for wait := time.Second; backoff.Sleep(ctx, wait); {
		wait = lookEvery
		if p.name == InArchive && history.LinkOf(p.keeper.db).Database() == nil {
			continue
		}
		began := time.Now()
		every, err := p.collectIfDue(ctx)
		if err != nil {
			p.keeper.log().Debug("no blobs were collected", zap.Error(err))
		}
		// A pass can also be long because the place has hung, so no rest is longer than blobs are kept.
		rest := min(restFor*time.Since(began), max(passesPerKeep*every, lookEvery))
		wait = max(min(cmp.Or(every, lookEvery), lookEvery), rest)
	}
	return nil
}

// keep is how long a blob outlives its last name.
func (k *Keeper) keep(ctx context.Context, p Place) (time.Duration, error) {
	found, _, err := k.db.Reader().GetAll(ctx, k.key(keepKey), history.StateKey(k.db.Root()))
	if err != nil {
		return 0, err
	}
	keep, _, _ := kv.Decode[time.Duration](found[0]) // a corrupt one is none
	keep = cmp.Or(max(keep, 0), DefaultKeep)
	if archive, _ := history.DecodeState(found[1]); p == InArchive && archive.Loose > archive.MaxBytes/4 {
		keep = min(keep, hurriedKeep)
	}
	return keep, nil
}

// collectIfDue returns how far apart the passes are.
func (p *place) collectIfDue(ctx context.Context) (every time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, passPatience)
	defer cancel()
	k := p.keeper
	keep, err := k.keep(ctx, p.name)
	if err != nil {
		return 0, err
	}
	every = keep / passesPerKeep
	passes, _, err := k.db.Reader().Get(ctx, k.passesKey(p.name))
	last, _, _ := kv.Decode[beginning](passes)
	if err != nil || stamp.Now().Sub(last.At).Abs() < every {
		return every, err
	}

	// A process that cannot read the archive's names leaves the pass to one that can.
	if err := cmp.Or(p.check(ctx), k.probeArchive(ctx)); err != nil || !passes.Exists() && p.isEmpty(ctx) {
		return every, err
	}
	c := collection{place: p, keep: keep + every} // a backup can name a blob for up to a pass after that became a suspect
	if err := c.begin(ctx, passes, last); err != nil {
		return every, err
	}
	tally, failure := c.finish(ctx)
	if failure != nil && ctx.Err() == nil {
		k.log().Warn("blobs that nothing names could not be collected, and the next pass tries again", zap.Error(failure))
		tally.Problem = failure.Error()
	}
	tally.At = stamp.Now()
	return every, k.commit(ctx, kv.Write{Verb: "count blobs", Ops: []kv.Op{kv.Encode(k.key(talliesDir+string(p.name)), tally, nil)}})
}

func (p *place) isEmpty(ctx context.Context) bool {
	first, err := seq.Collect(p.store.List(ctx, p.prefix), 1)
	return len(first) == 0 && err == nil
}

// A collection is one pass.
type collection struct {
	*place
	keep   time.Duration
	number int64
	old    ledger
	next   ledger
}

// begin fails with [kv.ErrConflict] if another process has been quicker.
func (c *collection) begin(ctx context.Context, passes kv.Entry, last beginning) error {
	data, err := c.store.Get(ctx, c.prefix+ledgerName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.old, _, _ = lossless.Decode[ledger](data) // one that is damaged is begun anew
	if c.old.ID != "" && !slices.Contains(last.Ledgers, c.old.ID) {
		c.keeper.log().Warn("the blobs' ledger is not the one that etcd knows, so all blobs are kept for their full time again: that is as it should be after a restore, "+
			"but a copy of a cluster needs a copy of its blobs", zap.String("place", string(c.name)))
		c.old = ledger{}
	}
	c.next.ID = kv.Nonce()
	c.number = passes.Version + 1
	return c.beginPass(ctx, passes, beginning{At: stamp.Now(), Ledgers: []string{c.old.ID, c.next.ID}})
}

func (p *place) beginPass(ctx context.Context, passes kv.Entry, b beginning) error {
	key := p.keeper.passesKey(p.name)
	return p.keeper.commit(ctx, kv.Write{Verb: "begin to collect blobs", Guards: []kv.Guard{kv.Modified(key, passes.Revision())}, Ops: []kv.Op{kv.Encode(key, b, nil)}})
}

func (c *collection) finish(ctx context.Context) (Tally, error) {
	unnamed, err := c.list(ctx, "")
	if err != nil {
		return Tally{}, err
	}
	listed := len(unnamed)
	// A blob that has been listed was begun in this pass at the latest.
	passes, _, err := c.keeper.db.Reader().Get(ctx, c.keeper.passesKey(c.name))
	if err == nil {
		err = c.dropNamed(ctx, unnamed)
	}
	if err != nil {
		return Tally{}, err
	}

	now := stamp.Now()
	var due []string
	waiting := 0
	for _, group := range c.old.Suspects {
		group.Names = slices.DeleteFunc(group.Names, func(name string) bool { return !unnamed[name] })
		for _, name := range group.Names {
			delete(unnamed, name)
		}
		if c.number >= group.Pass+2 && now.Sub(group.Since) >= c.keep {
			due = append(due, group.Names...)
		} else if len(group.Names) > 0 {
			c.next.Suspects = append(c.next.Suspects, group)
			waiting += len(group.Names)
		}
	}
	if names := slices.Collect(maps.Keys(unnamed)); len(names) > 0 {
		c.next.Suspects = append(c.next.Suspects, suspects{Since: now, Pass: passes.Version, Names: names[:min(len(names), maxSuspects-waiting)]})
	}
	tally := Tally{Blobs: listed - len(due), Unnamed: waiting + len(unnamed)}
	if err := c.removeAll(ctx, due); err != nil {
		return tally, err
	}
	return tally, c.store.Put(ctx, c.prefix+ledgerName, kv.Encode("", c.next, nil).Value)
}

func (p *place) removeAll(ctx context.Context, names []string) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(8)
	for _, name := range names {
		deletes.Go(func() error { return cmp.Or(ctx.Err(), p.remove(ctx, name)) })
	}
	return deletes.Wait()
}

// dropNamed leaves those of some blobs that nothing names. It reads etcd first, since a name reaches the archive before it leaves etcd.
func (p *place) dropNamed(ctx context.Context, blobs map[string]bool) error {
	if len(blobs) == 0 {
		return nil
	}
	if err := p.keeper.eachNamed(ctx, p.name, func(name string) { delete(blobs, name) }); err != nil {
		return err
	}
	prefix := string(p.name) + "/"
	for name, err := range (archiveStore{db: p.keeper.db}).names(ctx, history.ListNamedBlobs, prefix) {
		if err != nil {
			return err
		}
		delete(blobs, name[len(prefix):])
	}
	return nil
}

// eachNamed visits the blobs of a place that etcd names, as of one revision. A name that moves from key to key is then seen.
func (k *Keeper) eachNamed(ctx context.Context, p Place, visit func(name string)) error {
	for e, err := range kv.Entries(k.db.Reader().Snapshot(ctx, kv.Prefix(k.key("")))) {
		if err != nil {
			return err
		}
		for _, blob := range BlobsIn(e.Value) {
			if blob.Place == p {
				visit(blob.Name)
			}
		}
	}
	return nil
}

// CountNamed is how often etcd names a blob of a place.
func (k *Keeper) CountNamed(ctx context.Context, p Place) (count int, _ error) {
	err := k.eachNamed(ctx, p, func(string) { count++ })
	return count, err
}
