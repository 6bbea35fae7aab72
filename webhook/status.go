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
	"github.com/tenure/tenure/internal/stamp"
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

// health is what a webhook's leaders have seen of its receiver.
type health struct {
	// Generation is that of the spec under which FailingSince was counted.
	Generation   int64      `json:"generation"`
	LastSuccess  stamp.Time `json:"last_success,omitempty"`
	FailingSince stamp.Time `json:"failing_since,omitempty"`
	Attempts     []attempt  `json:"attempts,omitempty"`
}

// An attempt is an Attempt as it is stored.
type attempt struct {
	Number   int64         `json:"number"`
	Time     stamp.Time    `json:"time"`
	Duration time.Duration `json:"duration"`
	Code     int           `json:"code,omitempty"`
	Excerpt  string        `json:"excerpt,omitempty"`
}

func (a attempt) public() Attempt {
	return Attempt{a.Number, a.Time.Time(), a.Duration, a.Code, a.Excerpt}
}

// summary is what a failed attempt came to.
func (a attempt) summary() string {
	switch {
	case a.Code == 0:
		return a.Excerpt
	case a.Excerpt == "":
		return fmt.Sprintf("status %d", a.Code)
	}
	return fmt.Sprintf("status %d: %s", a.Code, a.Excerpt)
}

// note takes in an attempt. A silence before it ends a run of failures.
func (h *health) note(a attempt, silence time.Duration) {
	if n := len(h.Attempts); n > 0 && a.Time.Sub(h.Attempts[n-1].Time) > silence {
		h.FailingSince = 0
	}
	if h.Attempts = append(h.Attempts, a); len(h.Attempts) > 10 {
		h.Attempts = slices.Delete(h.Attempts, 0, len(h.Attempts)-10)
	}
	if a.public().Succeeded() {
		h.LastSuccess, h.FailingSince = a.Time, 0
	}
}

// Status reads the webhook's status.
func (w Ref) Status(ctx context.Context) (Status, error) {
	if err := w.check(); err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	found, _, err := w.r.db.Read(ctx, w.statusSpans()...)
	if err != nil {
		return Status{}, w.wrap("get the status of", err)
	}
	return w.status(ctx, found, map[string]extent{})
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
		for refs := range slices.Chunk(refs, 25) { // whose spans fit one read
			var spans []kv.Span
			for _, w := range refs {
				spans = append(spans, w.statusSpans()...)
			}
			found, _, err := r.db.Read(ctx, spans...)
			if err != nil {
				yield(Status{}, fmt.Errorf("list the statuses of webhooks: %w", err))
				return
			}
			topics, each := map[string]extent{}, len(spans)/len(refs)
			for i, w := range refs {
				s, err := w.status(ctx, found[i*each:], topics)
				if !errors.Is(err, kv.ErrNotFound) && (!yield(s, err) || err != nil && !errors.Is(err, kv.ErrCorrupt)) {
					return
				}
			}
		}
	}
}

func (w Ref) statusSpans() []kv.Span {
	return []kv.Span{
		{Key: w.key(specKey)}, {Key: w.key(cursorKey)}, {Key: w.healthKey()}, {Key: w.key(nudgeKey)},
		kv.Prefix(w.election(hook{}).Prefix() + "/"),
	}
}

// status completes what was found in statusSpans. topics caches what it reads.
func (w Ref) status(ctx context.Context, found [][]kv.Entry, topics map[string]extent) (s Status, err error) {
	defer func() { err = w.wrap("get the status of", err) }()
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
	if s.Info = h.info(); err != nil || corrupt != nil {
		return s, cmp.Or(err, corrupt)
	}
	topic, cached := topics[h.Topic]
	if !cached {
		if topic, err = w.r.Topic(h.Topic).extent(ctx); err != nil {
			return s, err
		}
		topics[h.Topic] = topic
	}
	var replays kv.Page
	if nudged {
		replays, err = w.r.db.Page(ctx, kv.Prefix(w.replaysDir()), 1, 0)
	}

	s = Status{
		Info: s.Info, Fresh: m.Generation == h.Generation, Generation: m.Generation, Leader: string(leader.Value), Token: leader.Created,
		Cursor: m.floor(), Lag: max(topic.end()-m.floor(), 0), Replays: replays.Count, GivenUp: m.GivenUp,
		LastSuccess: seen.LastSuccess.Time(),
	}
	if seen.Generation == m.Generation {
		s.FailingSince = seen.FailingSince.Time()
	}
	if !h.active() {
		s.Fresh = !leader.Exists()
	} else if len(m.Open) > 0 {
		s.NextAttempt = m.Open[0].Due.Time()
	}
	for _, a := range seen.Attempts {
		s.Attempts = append(s.Attempts, a.public())
	}
	return s, err
}
