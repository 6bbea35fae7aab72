package webhook

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// send starts the calls that may start, and returns when another may. After a read
// it only asks to be called again, since much may have changed meanwhile.
func (s *sender) send(ctx, calls context.Context) (due stamp.Time, err error) {
	if s.endpoint == nil || s.main == nil || ctx.Err() != nil {
		return 0, nil
	}
	if s.nudging {
		s.changed.Raise()
		return 0, s.findReplay(ctx)
	}
	for _, t := range s.tracks() {
		t.adopt(s.hook.Generation)
		t.forgetFuture(s.r.now(), max(s.endpoint.Backoff, s.endpoint.MaxBackoff, maxRetryAfter))
	}
	s.forgetFutureCall()
	if may, err := s.mayCall(ctx); !may {
		return 0, err
	}
	for !s.urgent && s.calling < s.endpoint.Parallel {
		now := s.r.now()
		if now < s.nextCall {
			return s.nextCall, nil
		}
		t, number, due := s.pick(now)
		if t == nil {
			return due, nil
		}
		switch m, fetched := t.begin(number); {
		case !fetched:
			s.changed.Raise()
			return 0, s.fetch(ctx, t, number)
		case m.passed:
			t.finish(number)
		case m.gone:
			t.finish(number)
			s.lose(t, loss{First: number, Last: number, Reason: Expired})
		default:
			s.start(calls, t, m, now)
			s.readAhead(calls, t)
		}
	}
	return 0, nil
}

// forgetFutureCall drops a pause that this process set while its clock was far ahead.
func (s *sender) forgetFutureCall() {
	now := s.r.now()
	if s.lastSend.FarAfter(now) {
		s.nextCall = 0
	}
	s.lastSend = now
}

func (s *sender) pick(now stamp.Time) (_ *track, number int64, due stamp.Time) {
	for _, t := range s.tracks() {
		number, next := t.pick(s.endpoint.settings, s.numbered, now)
		if number != 0 {
			return t, number, 0
		}
		due = stamp.Earliest(due, next)
	}
	return nil, 0, due
}

// fetch reads an event that is tried again, or a new one and those after it.
func (s *sender) fetch(ctx context.Context, t *track, number int64) error {
	last := number
	if number == t.Next {
		last = min(t.last, s.numbered)
	}
	var trimmed int64
	messages, err := kv.RetryTransient(ctx, s.r.db.Process().Log, func() (messages []message, err error) {
		messages, trimmed, err = s.view.shelf.fetch(ctx, s.r, s.source(), number, last)
		return messages, err
	})
	if s.fetchedAt = time.Now(); t.ahead == nil {
		t.ahead = make(map[int64]message, len(messages))
	}
	for _, m := range messages {
		t.ahead[m.number] = m
	}
	s.lose(t, because(Expired, t.pass(min(trimmed, t.last)))...)
	return err
}

// readAhead has the shelf ready with the next events of a backlog that is going fast.
func (s *sender) readAhead(ctx context.Context, t *track) {
	const left = fetchEvents / 2
	from, to := t.Next+left, min(t.last, s.numbered)
	if len(t.ahead) == left && from <= to && time.Since(s.fetchedAt) < shelfLife/4 {
		src := s.source()
		s.reading.Go(func() { _, _, _ = s.view.shelf.fetch(ctx, s.r, src, from, to) }) // fetch makes up for a failure
	}
}

func (s *sender) source() source {
	end, _, _ := kv.Decode[head](s.head)
	return source{s.hook.Topic, s.head.Created, s.endpoint.Types, end.Latest}
}

// findReplay takes up the first replay, unless the one under way is still wanted.
func (s *sender) findReplay(ctx context.Context) error {
	span := kv.Prefix(s.replaysDir())
	if s.replay != nil {
		span = kv.Span{Key: s.replayEntry.Key}
	}
	page, err := kv.RetryTransient(ctx, s.r.db.Process().Log, func() (kv.Page, error) { return s.r.db.Reader().Page(ctx, span, 1, 0) })
	switch {
	case err != nil:
		return err
	case len(page.Entries) == 0:
		s.replay.drop()
		s.replay, s.nudging = nil, s.replay != nil
		return nil
	case s.replay == nil:
		r, _, corrupt := kv.Decode[replay](page.Entries[0])
		if corrupt != nil || !r.sound() {
			s.log().Error("corrupt replay dropped", zap.String("key", page.Entries[0].Key))
			r = replay{progress: progress{Next: 1}} // which is done, so the next save deletes it
		}
		s.replay, s.replayEntry = newTrack(r.progress, r.Last), page.Entries[0]
	}
	s.nudging = false
	return nil
}

func (s *sender) start(ctx context.Context, t *track, m message, now stamp.Time) {
	ctx, cancel := context.WithCancel(ctx)
	c, e := &call{track: t, event: m.logged, generation: s.hook.Generation, cancel: cancel}, s.endpoint
	t.calls[m.number], s.calling, s.replayTurn = c, s.calling+1, t == s.main
	go func() {
		c.verdict = e.call(ctx, m, s.term.Token())
		s.verdicts <- c
	}()
	if e.Rate > 0 {
		// A timer that is a little late does not slow the pace.
		if now.Sub(s.nextCall) > 10*time.Millisecond {
			s.nextCall = now
		}
		s.nextCall = s.nextCall.Add(time.Duration(float64(time.Second) / e.Rate))
	}
}

// settle acts on a call's verdict. A failure is not held against the event if this
// process cut the call off, or the webhook has been edited since it began.
func (s *sender) settle(calls, saves context.Context, c *call) error {
	t, number, succeeded := c.track, c.event.number, c.verdict.public().Succeeded()
	s.calling--
	if c.cancel(); t.calls[number] != c {
		return nil
	}
	if delete(t.calls, number); !succeeded && calls.Err() != nil {
		return nil
	}
	if c.verdict.unmade {
		if c.generation == s.hook.Generation {
			s.blockedBy(c.verdict.Excerpt)
		}
		return nil
	}
	s.block = block{called: true}
	if err := s.loadHealth(saves); err != nil {
		return err
	}
	spec := s.hook.withDefaults()
	s.health.note(c.verdict.attempt, max(spec.DisableAfter/2, spec.MaxBackoff, maxRetryAfter)+spec.Timeout+time.Minute)
	switch t.moved = true; {
	case succeeded:
		t.finish(number)
		t.finished++
	case c.generation == s.hook.Generation:
		s.fail(c)
	}
	return nil
}

func (s *sender) loadHealth(ctx context.Context) error {
	if s.health == nil {
		stored, err := kv.RetryTransient(ctx, s.r.db.Process().Log, func() (kv.Entry, error) {
			stored, _, err := s.r.db.Reader().Get(ctx, s.healthKey())
			return stored, err
		})
		if err != nil {
			return err
		}
		s.health = &health{}
		*s.health, s.healthUnknown, _ = kv.Decode[health](stored) // a corrupt one starts afresh
	}
	if s.health.Generation != s.hook.Generation {
		s.health.Generation, s.health.FailingSince, s.health.GivenUpInARow = s.hook.Generation, 0, 0
	}
	return nil
}

// fail decides what follows a failed attempt. That is saved before the next call,
// so that limits hold across handovers.
func (s *sender) fail(c *call) {
	t, v, now, spec := c.track, c.verdict, s.r.now(), s.hook.withDefaults()
	open, overtaken := &tries{}, t.find(v.Number) < 0
	if !overtaken {
		open = &t.Open[t.find(v.Number)]
	}
	open.Failures, open.Since = open.Failures+1, cmp.Or(open.Since, now)
	s.health.FailingSince, s.urgent = cmp.Or(s.health.FailingSince, now), true
	s.log().Debug("call failed", zap.Int64("event", v.Number), zap.Int("attempt", open.Failures), zap.String("error", v.summary()))

	switch failing := now.Sub(s.health.FailingSince); {
	case v.Code == http.StatusGone:
		s.disable = "the receiver answered 410 Gone"
	case s.reached(s.health.FailingSince.Add(spec.DisableAfter), now):
		s.disable = fmt.Sprintf("every call has failed for %v; the last: %s", failing.Round(time.Second), v.summary())
	case !overtaken && (spec.MaxAttempts > 0 && open.Failures >= spec.MaxAttempts || s.reached(open.Since.Add(spec.MaxAge), now)):
		s.health.GivenUpInARow++
		s.lose(t, loss{First: v.Number, Last: v.Number, Reason: Exhausted, ID: c.event.ID, Type: c.event.Type, Attempts: open.Failures, Error: v.summary()})
		t.finish(v.Number)
		return
	case v.retryAfter > 0:
		open.Due = now.Add(max(v.retryAfter, spec.Backoff))
	default:
		open.Due = now.Add(backoff.Delay(open.Failures, spec.Backoff, spec.MaxBackoff))
	}
	if overtaken {
		s.nextCall = max(s.nextCall, open.Due)
	}
	if len(t.Open) >= spec.Parallel {
		t.ahead = nil // it may be stuck for hours
	}
}

// reached reports whether a limit on failing has been reached. One that was long past when the
// term began counts only after [stamp.Probation].
func (s *sender) reached(limit, now stamp.Time) bool {
	s.began = min(s.began, now) // the clock may have been set back
	if s.began.FarAfter(limit) {
		limit = s.began.Add(stamp.Probation)
	}
	return limit <= now
}

func (s *sender) lose(t *track, runs ...loss) {
	if len(runs) > 0 {
		t.lost, t.moved, s.urgent = append(t.lost, runs...), true, true
	}
}
