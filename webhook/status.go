package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/kv"
)

// Status is how a webhook is doing. Times are in UTC, and zero if there is none.
type Status struct {
	// Info is the webhook as it is now.
	Info Info
	// Fresh says that Info is in effect: a leader has taken up its generation or, if it is
	// paused or disabled, there is no leader any more. Generation is the one that a
	// leader last ran.
	Fresh      bool
	Generation int64
	// Leader is the leader's node name, and Token its term's, or both are zero.
	Leader string
	Token  int64

	// Cursor is the number up to which every event is finished, as last saved. Lag
	// is how many have been published since, of any type.
	Cursor, Lag int64
	// NextAttempt is when the event after Cursor is tried again, if it has failed.
	NextAttempt time.Time
	// Replays is how many replays are waiting or under way.
	Replays int64
	// GivenUp counts all events that were ever given up: see [Ref.GivenUp].
	GivenUp int64
	// GivenUpInARow is how many have used up their attempts since the last success or edit.
	GivenUpInARow int64
	// WaitingSince is when the event after Cursor got its number, if it has one.
	WaitingSince time.Time
	// Blocked says why the leader cannot make a call at all, or is empty. Its AllowNets do not
	// cover the address, its proxy is down, or the secrets are damaged. No attempt is used up.
	Blocked string

	LastSuccess time.Time
	// FailingSince is the first of the current run of failures.
	FailingSince time.Time
	// Attempts is the last ten, oldest first.
	Attempts []Attempt
}

// An Attempt is one call.
type Attempt struct {
	// Number is the event's, or zero for a test.
	Number   int64
	Time     time.Time
	Duration time.Duration
	// Code is the answer's status, or zero if there was none.
	Code int
	// Excerpt is up to 256 bytes of the answer's body, if the call failed, or of the
	// error if there was no answer. What the receiver echoes of the URL and the
	// headers is blanked out.
	Excerpt string
}

// Succeeded reports whether the answer was a 2xx.
func (a Attempt) Succeeded() bool { return a.Code/100 == 2 }

// Status reads the webhook's status.
func (w Ref) Status(ctx context.Context) (Status, error) {
	if err := w.check(); err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	statuses, err := w.r.readStatuses(ctx, []Ref{w})
	if err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	return statuses[0].Status, statuses[0].err
}

// Statuses is [Ref.Status] for each webhook that matches, in the order of their names,
// in far fewer reads. A corrupt one has its name, and an error that matches
// [store.ErrCorrupt]. Any other error ends the listing.
func (r *Registry) Statuses(ctx context.Context, f Filter) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		var refs []Ref
		for h, err := range r.hooks(ctx, f) {
			if err != nil && !errors.Is(err, kv.ErrCorrupt) {
				yield(Status{}, err)
				return
			}
			refs = append(refs, r.Webhook(h.name))
		}
		for refs := range slices.Chunk(refs, topicsPerRead) { // whose own keys fit one read too
			statuses, err := r.readStatuses(ctx, refs)
			if err != nil {
				yield(Status{}, fmt.Errorf("list the statuses of webhooks: %w", err))
				return
			}
			for _, s := range statuses {
				if !errors.Is(s.err, kv.ErrNotFound) && !yield(s.Status, s.err) {
					return
				}
			}
		}
	}
}

// A statusRead is a status while it is being read.
type statusRead struct {
	Status
	ref    Ref
	nudged bool  // it has had a replay
	err    error // it does not exist, or is corrupt
}

// readStatuses makes at most three reads: of the webhooks, of their topics, and of what waits.
func (r *Registry) readStatuses(ctx context.Context, refs []Ref) ([]*statusRead, error) {
	var spans []kv.Span
	for _, w := range refs {
		spans = append(spans, w.statusSpans()...)
	}
	found, _, err := r.db.Reader().Read(ctx, spans...)
	if err != nil {
		return nil, err
	}
	var all, sound []*statusRead
	for i, w := range refs {
		s := w.decodeStatus(found[i*len(spans)/len(refs):])
		all = append(all, s)
		if s.err == nil {
			sound = append(sound, s)
		}
	}
	if err := r.addLags(ctx, sound); err != nil {
		return nil, err
	}
	if err := r.addWaiting(ctx, sound); err != nil {
		return nil, err
	}
	for _, s := range all {
		s.err = s.ref.wrap("get the status of", s.err)
	}
	return all, nil
}

func (w Ref) statusSpans() []kv.Span {
	return []kv.Span{
		{Key: w.key(specKey)}, {Key: w.key(cursorKey)}, {Key: w.healthKey()}, {Key: w.key(nudgeKey)},
		kv.Prefix(w.election(hook{}).Prefix() + "/"),
	}
}

// decodeStatus takes what was found in statusSpans.
func (w Ref) decodeStatus(found [][]kv.Entry) *statusRead {
	// Of an election's keys, the oldest leads.
	oldest := func(i int) kv.Entry {
		if len(found[i]) == 0 {
			return kv.Entry{Key: w.statusSpans()[i].Key}
		}
		return slices.MinFunc(found[i], func(a, b kv.Entry) int { return cmp.Compare(a.Created, b.Created) })
	}
	h, err := decodeHook(w.name, oldest(0))
	m, corrupt := decodeMark(oldest(1))
	seen, _, _ := kv.Decode[health](oldest(2)) // the next call replaces a corrupt one
	nudged, leader := oldest(3).Exists(), oldest(4)
	if err != nil || corrupt != nil {
		return &statusRead{Status: Status{Info: h.info()}, ref: w, err: cmp.Or(err, corrupt)}
	}

	s := Status{
		Info: h.info(), Fresh: m.Generation == h.Generation, Generation: m.Generation,
		Leader: string(leader.Value), Token: leader.Created,
		Cursor: m.floor(), GivenUp: m.GivenUp, LastSuccess: seen.LastSuccess.Time(),
	}
	if seen.Generation == m.Generation {
		s.FailingSince, s.GivenUpInARow = seen.FailingSince.Time(), seen.GivenUpInARow
	}
	if seen.Blocked.Token == s.Token && seen.Blocked.Generation == h.Generation {
		s.Blocked = seen.Blocked.Reason
	}
	if !h.active() {
		s.Fresh = !leader.Exists()
	} else if len(m.Open) > 0 {
		s.NextAttempt = m.Open[0].Due.Time()
	}
	for _, a := range seen.Attempts {
		s.Attempts = append(s.Attempts, a.public())
	}
	return &statusRead{Status: s, ref: w, nudged: nudged}
}

func (r *Registry) addLags(ctx context.Context, statuses []*statusRead) error {
	var names []string
	for _, s := range statuses {
		if !slices.Contains(names, s.Info.Topic) {
			names = append(names, s.Info.Topic)
		}
	}
	topics, err := r.extents(ctx, names...)
	if err != nil {
		return err
	}
	for _, s := range statuses {
		topic := topics[slices.Index(names, s.Info.Topic)]
		s.Lag, s.err = max(topic.end()-s.Cursor, 0), topic.corrupt
	}
	return nil
}

// addWaiting reads the replays, and the event after the cursor, of those that have any.
func (r *Registry) addWaiting(ctx context.Context, statuses []*statusRead) error {
	var spans []kv.Span
	var takers []func(kv.Page)
	for _, s := range statuses {
		if s.nudged {
			spans = append(spans, kv.Prefix(s.ref.replaysDir()))
			takers = append(takers, func(replays kv.Page) { s.Replays = replays.Count })
		}
		if s.Lag > 0 {
			next := s.Cursor + 1
			spans = append(spans, r.Topic(s.Info.Topic).batches(next, next))
			takers = append(takers, func(batches kv.Page) {
				b, _, _ := kv.Decode[batch](batches.First()) // a corrupt one has no events
				for _, e := range b.between(next, next) {
					s.WaitingSince = e.timeAt(r.now()).Time()
				}
			})
		}
	}
	pages, err := r.db.Reader().FirstPages(ctx, 1, spans...)
	for i, page := range pages {
		takers[i](page)
	}
	return err
}
