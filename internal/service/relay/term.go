package relay

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
)

// A term is one time in office. After any failure it ends, and the next goes on from what is stored.
type term struct {
	*Relay
	identity tables.Identity
	fence    kv.Write

	holder *tables.Holder
	// revision is that of the position's key.
	revision int64
	// isBehind says that some rows may have tickets beyond the position.
	isBehind  bool
	holds     holds
	envelopes *payload.EnvelopeOpener
	// lacks says that a row needs a key or blobs which this process does not have, and another may.
	lacks bool

	status   outbox.Status // as it was last stored
	nextTend time.Time
}

// turn is how long a term lasts if its process lacks something.
const turn = 5 * time.Second

func (t *term) run(ctx context.Context) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sweeper.Go(func() { t.sweepOnce(ctx) })

	began := time.Now()
	for idle := 0; !t.lacks || time.Since(began) < turn; {
		looked := time.Now()
		found, err := t.step(ctx, idle > 0)
		if err != nil {
			return err
		}
		if found {
			idle = 0
			continue
		}
		// A look is slow while an old transaction keeps the database from forgetting rows.
		idle++
		if !backoff.Sleep(ctx, max(backoff.Ceiling(idle, time.Millisecond, t.cfg.Poll), min(2*time.Since(looked), tendEvery))) {
			return nil
		}
	}
	return nil
}

// begin takes the database first, and then etcd. A process that has been deposed meanwhile gets no further, and so changes no row.
func (t *term) begin(ctx context.Context) (err error) {
	t.status, err = outbox.ReadStatus(ctx, t.db, t.identity.ID)
	if err != nil {
		return err
	}
	_, cluster := t.db.Identity()
	t.holder, err = tables.Claim(ctx, t.cfg.DB, cluster)
	if err != nil {
		return err
	}
	position, err := t.takePosition(ctx)
	if err != nil {
		return err
	}
	wasRestored, err := t.holder.Follow(ctx, position)
	if err != nil {
		return err
	}
	if wasRestored {
		t.log().Warn("the outbox's database has been restored, so the rows that were waiting then are relayed again; only their ids keep them from being stored twice")
	}
	t.isBehind = true
	t.envelopes = payload.Of(t.db).EnvelopeOpener()
	names, err := t.holder.Holds(ctx)
	t.holds = newHolds(names)
	return err
}

// takePosition reads the position, and writes it anew, which shuts out any commit of an earlier term that is still on its way.
func (t *term) takePosition(ctx context.Context) (int64, error) {
	stored, _, err := t.db.Reader().Get(ctx, t.positionKey())
	if err != nil {
		return 0, err
	}
	position, _, err := kv.Decode[int64](stored)
	if !stored.Exists() {
		position = 0
	} else if err != nil {
		return 0, fmt.Errorf("%w; put the column stored of table tenure.relay there", err)
	}

	writes := []kv.Write{t.fence}
	hasGap := position < t.holder.Pruned
	if hasGap {
		position = t.holder.Pruned
		t.status.Gap = stamp.Now()
		writes = append(writes, t.status.Put(t.db.Root()))
	}
	t.revision, err = t.db.Committer().Commit(ctx, append(writes, t.move(position, kv.Modified(t.positionKey(), stored.Revision())))...)
	if err == nil && hasGap {
		t.log().Error("etcd has been restored from a backup that is older than the rows which the outbox keeps, so the first rows after that backup cannot be relayed again",
			zap.Duration("keep", t.cfg.Keep))
	}
	return position, err
}

func (t *term) positionKey() string { return outbox.PositionKey(t.db.Root(), t.identity.ID) }

func (t *term) move(position int64, from kv.Guard) kv.Write {
	return kv.Write{Verb: "move the outbox's position", Guards: []kv.Guard{from}, Ops: []kv.Op{kv.Encode(t.positionKey(), position, nil)}}
}

// unmoved holds while the position is as this term has left it.
func (t *term) unmoved() kv.Guard { return kv.Modified(t.positionKey(), t.revision).AsFence(nil) }

// commit applies writes under the term's fence. A refusal's index is that among them.
func (t *term) commit(ctx context.Context, writes ...kv.Write) error {
	_, err := t.db.Committer().Commit(ctx, append(writes, t.fence, kv.Write{Verb: "relay", Guards: []kv.Guard{t.unmoved()}})...)
	return err
}

// advance is [term.commit] that also moves the position.
func (t *term) advance(ctx context.Context, position int64, writes []kv.Write) error {
	revision, err := t.db.Committer().Commit(ctx, append(writes, t.fence, t.move(position, t.unmoved()))...)
	if err == nil {
		t.revision = revision
		t.holder.Stored = position
	}
	return err
}

// step stores one batch of rows, if there is one.
func (t *term) step(ctx context.Context, wasIdle bool) (found bool, _ error) {
	if time.Now().After(t.nextTend) {
		if err := t.tend(ctx); err != nil {
			return false, err
		}
	}
	rows, err := t.next(ctx, wasIdle)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	return true, t.store(ctx, rows)
}

// next releases no held row while others have tickets, since one of those could then pass it.
func (t *term) next(ctx context.Context, wasIdle bool) ([]tables.Row, error) {
	if t.isBehind {
		rows, err := t.holder.TakeAgain(ctx)
		if err != nil || len(rows) > 0 {
			return rows, err
		}
		t.isBehind = false
	}
	if err := t.holds.release(ctx, t.holder); err != nil {
		return nil, err
	}
	if wasIdle {
		if found, err := t.holder.HasWaiting(ctx); err != nil || !found {
			return nil, err
		}
	}
	return t.holder.Take(ctx)
}
