package auth

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"net/url"

	"github.com/tenure/tenure/api"
)

const (
	defaultRate  = 1000
	defaultWaits = 256

	// Unlimited is a rate, or a number of waits, that nobody reaches.
	Unlimited = 1 << 30
)

// A Caller is who is asking.
type Caller struct {
	api.Identity
	api.Allowance
	// From is where the request came from.
	From string
	// ReadOnly takes every write from its role.
	ReadOnly bool
	SignedIn bool
	// Grant, unless it is nil, is all that it may do.
	Grant *Grant

	hash    string                      // of its key, if it has one
	isValid func(context.Context) error // nil if nothing can revoke it
}

// Trusted is an admin that the process itself vouches for.
func Trusted(name string) Caller {
	return Caller{Identity: api.Identity{Name: name, Role: api.AdminRole}, Allowance: api.Allowance{Rate: Unlimited, MaxWaits: Unlimited}}
}

// OwnPrefix starts each name that the caller's tenant has chosen.
func (c Caller) OwnPrefix() string { return url.PathEscape(c.Tenant) + "/" }

// WhileValid returns a context that ends once the caller's key is revoked, or its session ends. Call stop when the request is over.
func (c Caller) WhileValid(ctx context.Context) (_ context.Context, stop func()) {
	if c.isValid == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)

	// Most requests are over before the timer's first turn, so they need no goroutine.
	var turn sync.Mutex
	var timer *time.Timer
	turn.Lock()
	defer turn.Unlock()
	timer = time.AfterFunc(trustFor, func() {
		turn.Lock()
		defer turn.Unlock()
		if ctx.Err() != nil {
			return
		}
		if err := c.isValid(ctx); api.CodeOf(err) == api.Unauthenticated {
			cancel(err)
		}
		timer.Reset(trustFor)
	})
	return ctx, func() {
		cancel(nil)
		turn.Lock()
		defer turn.Unlock()
		timer.Stop()
	}
}

// A Meter counts each caller's requests and open waits. Its zero value works.
type Meter struct {
	mu     sync.Mutex
	usages map[string]*usage
}

type usage struct {
	requests *rate.Limiter
	waits    int
}

// Admit refuses a request that is past the caller's allowance. Call done when any other is over.
func (m *Meter) Admit(c Caller, isWait bool) (done func(), _ error) {
	perSecond := cmp.Or(c.Rate, defaultRate)
	mostWaits := cmp.Or(c.MaxWaits, defaultWaits)
	id := cmp.Or(c.hash, c.Name)

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.usages == nil {
		m.usages = map[string]*usage{}
	}
	if len(m.usages) >= maxCached {
		maps.DeleteFunc(m.usages, func(_ string, u *usage) bool { return u.waits == 0 })
	}
	u := m.usages[id]
	if u == nil {
		u = &usage{requests: rate.NewLimiter(rate.Limit(perSecond), int(min(math.Ceil(perSecond), Unlimited)))}
		m.usages[id] = u
	}

	switch {
	case !u.requests.Allow():
		return nil, &api.Error{Code: api.Busy, Message: fmt.Sprintf("%q may make %g requests a second: slow down, or use a key with a higher rate", c.Name, perSecond)}
	case !isWait:
		return func() {}, nil
	case u.waits >= mostWaits:
		return nil, &api.Error{Code: api.Busy, Message: fmt.Sprintf("%q has %d waits open, which is its limit: wait for one, or use a key that may have more", c.Name, u.waits)}
	}
	u.waits++
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		u.waits--
	}, nil
}
