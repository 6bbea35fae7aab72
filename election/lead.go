package election

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/callback"
)

// ErrStuck is the error of a loop that stopped without its callback returning. The
// callback is fenced off. Every package's ErrStuck is the same error.
var ErrStuck = callback.ErrStuck

// A LeadFunc acts for one term. It should return soon after ctx ends.
//
// ctx ends when the term does, and also when the loop wants the term back. In
// the second case the term still holds until the function returns, so it can
// finish its work and commit under [Term.Context].
type LeadFunc func(ctx context.Context, term *Term) error

// Lead campaigns, calls lead for the term, resigns, and starts over, until ctx
// ends. It then returns nil, with no key or goroutine of its own left.
//
//   - If lead returns, with or without an error, the term is resigned. After a
//     pause, of up to a second if its terms keep being short, the loop joins the
//     back of the line. An error is logged.
//   - A panic in lead is logged with its stack, and counts as an error.
//   - If lead outlives its term, its commits are fenced, and the loop waits for
//     it. Two calls of lead never overlap.
//   - When ctx ends, lead has one lease TTL to return. After that the term is
//     resigned under it, and Lead returns [ErrStuck].
//
// Otherwise Lead fails only for the reasons that [Election.Campaign] does.
func (e *Election) Lead(ctx context.Context, lead LeadFunc) error {
	duty := Duty{Lead: lead}
	if err := duty.check(e); err != nil {
		return err
	}
	l := e.startLoop(ctx, duty, true, func() {})
	select {
	case <-l.done:
	case <-ctx.Done():
	}
	return l.wait(time.Now().Add(e.db().Process().Leases.TTL()))
}

// A loop leads one election, in one goroutine.
type loop struct {
	election  *Election
	term      atomic.Pointer[Term] // set while lead runs
	preparing atomic.Bool
	done      chan struct{}
	err       error // set before done is closed
}

// startLoop leads until ctx ends. Unless it is to wait in line, it holds one
// term at most, and only if the seat is empty.
func (e *Election) startLoop(ctx context.Context, duty Duty, wait bool, ended func()) *loop {
	l := &loop{election: e, done: make(chan struct{})}
	go func() {
		defer ended()
		defer close(l.done)
		var pace backoff.Loop
		for {
			held, err := l.runOnce(ctx, duty, wait)
			if err != nil && ctx.Err() == nil {
				l.err = e.wrap(err)
			}
			if held > time.Second {
				pace.Reset()
			}
			if err != nil || !wait || !pace.Wait(ctx) {
				return
			}
		}
	}()
	return l
}

// runOnce prepares, campaigns and serves one term, and returns how long that lasted.
func (l *loop) runOnce(ctx context.Context, duty Duty, wait bool) (held time.Duration, err error) {
	var lead LeadFunc
	var release func()
	prepared := l.callOutsideTerm(ctx, func() (err error) {
		lead, release, err = duty.prepare(ctx)
		return err
	})
	if release != nil {
		defer l.callOutsideTerm(context.WithoutCancel(ctx), func() error { release(); return nil })
	}
	if !prepared {
		return 0, l.election.db().Err()
	}
	term, err := l.election.campaign(ctx, wait, stopTimeout)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	l.serve(ctx, term, lead)
	return time.Since(began), nil
}

// callOutsideTerm makes a call to the user's code outside any term, and reports whether it
// succeeded.
func (l *loop) callOutsideTerm(ctx context.Context, call func() error) bool {
	l.preparing.Store(true)
	defer l.preparing.Store(false)
	err := callback.Catch(call)
	if err != nil && ctx.Err() == nil {
		l.election.db().Process().Log.Error("leader's preparation failed", zap.String("election", l.election.label()), zap.Error(err))
	}
	return err == nil
}

func (l *loop) serve(ctx context.Context, term *Term, lead LeadFunc) {
	l.term.Store(term)
	defer func() {
		l.term.Store(nil)
		term.end(ErrResigned)
		term.awaitKeyRemoval(stopTimeout)
	}()
	if ctx.Err() != nil {
		return
	}
	leading, cancel := context.WithCancelCause(withValues{Context: term.ctx, values: context.WithoutCancel(ctx)})
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()

	err := callback.Catch(func() error { return lead(leading, term) })
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(leading)) {
		l.election.db().Process().Log.Error("leader failed", zap.String("election", l.election.label()), zap.Int64("token", term.token), zap.Error(err))
	}
}

// fenceOff resigns the term under a callback that is still running, and returns
// it. It returns nil if none is.
func (l *loop) fenceOff() *Term {
	term := l.term.Load()
	if term != nil {
		term.end(ErrResigned)
	}
	return term
}

// wait returns the result of a loop whose context has ended.
func (l *loop) wait(deadline time.Time) error {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-l.done:
		return l.err
	case <-timer.C:
	}
	if term := l.fenceOff(); term != nil {
		term.awaitKeyRemoval(time.Until(deadline.Add(stopTimeout)))
		return l.election.wrap(ErrStuck)
	}
	// The rest is the library's own, and ends, unless it comes to a preparation that does not.
	for {
		timer.Reset(stopTimeout)
		select {
		case <-l.done:
			return l.err
		case <-timer.C:
			if l.preparing.Load() {
				return l.election.wrap(ErrStuck)
			}
		}
	}
}

// withValues is a context with the values of a second one as well.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
