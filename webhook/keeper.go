package webhook

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/wake"
)

// reviewEvery spaces out a busy topic's reviews, each of which looks at all its
// webhooks.
const reviewEvery = 50 * time.Millisecond

// A keeper keeps a topic's log for one term: it numbers events at the head, and
// trims them at the tail.
type keeper struct {
	TopicRef
	view        *view
	fence       kv.Write
	log         *zap.Logger
	changed     wake.Signal
	probation   *probation
	warnOfClock func(stored stamp.Time) // once in a term

	// All of this is forgotten after a failure.
	gate     gate.Gate
	written  int64     // the revision of the last commit
	head     kv.Entry  // as of that
	inbox    []waiting // in order; what has come since is in the view
	sweep    sweep
	released time.Time  // when events were last given up
	ageDue   stamp.Time // no event or id comes of age before this
	config   int64      // the revision of the settings from which that follows
}

func (t TopicRef) lead(ctx context.Context, term *election.Term, v *view) error {
	changed, fence := wake.New(), kv.Reveal(term.Fence())
	fence.Guards = append(fence.Guards, kv.ValueIsNot(t.gate().Key(), gate.Deleting).Or(kv.ErrNotFound))
	log := t.r.db.Process().Log.With(zap.String("topic", t.name), zap.Int64("token", term.Token()))
	v.followTopic(t.name, changed)
	defer v.followTopic(t.name, nil)
	defer t.r.db.Process().Telemetry.TrackLag(func(report func(string, int64)) {
		state, hooks := v.topic(t.name)
		end, _, _ := kv.Decode[head](state.head)
		for _, h := range hooks {
			report(h.name, max(end.Last+int64(state.pending)-h.floor, 0))
		}
	})()

	var warning sync.Once
	warnOfClock := func(stored stamp.Time) {
		warning.Do(func() {
			log.Warn("a clock far ahead of this node's has numbered events of the topic: set the nodes' clocks right", zap.Time("stored", stored.Time()))
		})
	}
	probation := &probation{}
	for pace := (backoff.Loop{}); ; {
		k := &keeper{TopicRef: t, view: v, fence: fence, log: log, changed: changed, probation: probation, warnOfClock: warnOfClock}
		err := k.run(ctx)
		switch {
		case ctx.Err() != nil, errors.Is(err, kv.ErrNotFound):
			return nil // the term is over, or about to be
		case !kv.Transient(err) && !errors.Is(err, kv.ErrConflict):
			return err
		case k.written != 0:
			pace.Reset()
		}
		log.Debug("starting over", zap.Error(err))
		pace.Wait(ctx)
	}
}

func (k *keeper) run(ctx context.Context) (err error) {
	if k.gate, err = k.TopicRef.gate().Read(ctx, k.r.db.Reader()); err != nil {
		return err
	}
	if err := k.view.feed.CatchUp(ctx); err != nil {
		return err
	}
	var reviewed time.Time
	for {
		numbered, err := k.number(ctx)
		if err != nil {
			return err
		}
		pause := reviewEvery - time.Since(reviewed)
		switch {
		case k.sweep.pending():
			err = k.trim(ctx)
		case pause <= 0:
			reviewed, err = time.Now(), k.review(ctx)
		}
		if err != nil {
			return err
		}
		if !numbered && !k.sweep.pending() && !k.rest(ctx, pause) {
			return nil
		}
	}
}

// rest waits for a change or an age, and at most until a review that was put off.
func (k *keeper) rest(ctx context.Context, putOff time.Duration) bool {
	if putOff > 0 {
		defer time.AfterFunc(putOff, k.changed.Raise).Stop()
	} else {
		defer clock.Alarm(k.r.clock, k.ageDue, k.changed)()
	}
	select {
	case <-k.changed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (k *keeper) commit(ctx context.Context, writes ...kv.Write) error {
	revision, err := k.r.db.Committer().Commit(ctx, append(writes, k.fence)...)
	k.written = max(k.written, revision)
	return err
}

// number moves one batch from the inbox to the log, and reports whether there was
// one. The view shows whole revisions, so no event can later turn up that was
// committed before one of these.
func (k *keeper) number(ctx context.Context) (bool, error) {
	if len(k.inbox) == 0 {
		if err := k.view.feed.Expect(ctx, k.head.Modified); err != nil {
			return false, err
		}
		var inbox []kv.Entry
		k.head, inbox = k.view.inbox(k.name)
		if k.inbox = k.inCommitOrder(inbox); len(inbox) == 0 {
			k.inbox = nil
			return false, nil
		}
	}
	end, unknown, err := kv.Decode[head](k.head)
	if err != nil {
		return false, err
	}
	now := k.r.now()
	end.Time = max(end.Time, now)
	b := batch{First: end.Last + 1, Offset: end.Bytes, Time: end.Time}
	if end.Time.FarAfter(now) {
		b.Clock = now
		k.warnOfClock(end.Time)
	}
	w := kv.Write{Verb: "number the events of topic", Name: k.name, Guards: []kv.Guard{kv.Modified(k.key(headKey), k.head.Revision())}}
	for _, e := range k.inbox[:min(len(k.inbox), maxBatch)] {
		e.Position = 0
		b.Events, w.Ops = append(b.Events, e.envelope), append(w.Ops, kv.Delete(e.key))
		end.Last, end.Bytes = end.Last+1, end.Bytes+int64(e.Size)
	}
	if end.Latest = (batch{}); len(b.Events) <= maxLatest {
		end.Latest = b
	}
	put := kv.Encode(k.key(headKey), end, unknown)
	w.Ops = append(w.Ops, kv.Encode(k.batch(end.Last), b, nil), put)
	if err := k.commit(ctx, w); err != nil {
		return false, err
	}
	k.inbox = k.inbox[len(b.Events):]
	k.head = kv.Entry{Key: put.Key, Value: put.Value, Created: k.written, Modified: k.written}
	return true, nil
}
