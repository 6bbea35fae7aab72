package schema

import "cmp"

// Code declares its settings at each start, and operators edit them in between. This file keeps the first from undoing the second.

// A Flow is the limits on a queue's or a tenant's jobs that have no outcome.
type Flow struct {
	Weight      int     `json:"weight,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
	Burst       int     `json:"burst,omitempty"`
	MaxBacklog  int     `json:"max_backlog,omitempty"`
}

// redeclared returns the limits once code, which last declared old, declares these. A limit that it leaves out is
// lifted if code set it, and stays if a person has.
func (f Flow) redeclared(old, stored Flow) Flow {
	return Flow{
		Weight:      redeclareOne(f.Weight, old.Weight, stored.Weight),
		Concurrency: redeclareOne(f.Concurrency, old.Concurrency, stored.Concurrency),
		Rate:        redeclareOne(f.Rate, old.Rate, stored.Rate),
		Burst:       redeclareOne(f.Burst, old.Burst, stored.Burst),
		MaxBacklog:  redeclareOne(f.MaxBacklog, old.MaxBacklog, stored.MaxBacklog),
	}
}

func redeclareOne[T int | float64](declared, old, stored T) T {
	if declared != 0 || stored == old {
		return declared
	}
	return stored
}

// Declare applies the settings that code gives.
func (l *Limits) Declare(given Limits) {
	declared := Flow{Concurrency: given.Concurrency, Rate: given.Rate, Burst: given.Burst, MaxBacklog: given.MaxBacklog}
	stored := Flow{Concurrency: l.Concurrency, Rate: l.Rate, Burst: l.Burst, MaxBacklog: l.MaxBacklog}
	flow := declared.redeclared(l.Declared, stored)
	next := given.WithRetentionOf(*l)
	next.Concurrency = flow.Concurrency
	next.Rate = flow.Rate
	next.Burst = flow.Burst
	next.MaxBacklog = flow.MaxBacklog
	next.Declared = declared
	next.Paused = l.Paused
	next.Tenants = l.Tenants
	next.Tenants.Declare(given.Tenants)
	*l = next
}

// WithRetentionOf fills in the settings for finished jobs that l leaves out.
func (l Limits) WithRetentionOf(other Limits) Limits {
	l.Succeeded = l.Succeeded.Or(other.Succeeded)
	l.Failed = l.Failed.Or(other.Failed)
	l.Cancelled = l.Cancelled.Or(other.Cancelled)
	l.ArchiveFor = cmp.Or(l.ArchiveFor, other.ArchiveFor)
	l.Dedup = cmp.Or(l.Dedup, other.Dedup)
	l.MaxDeadLetters = cmp.Or(l.MaxDeadLetters, other.MaxDeadLetters)
	l.MaxDeadLetterBytes = cmp.Or(l.MaxDeadLetterBytes, other.MaxDeadLetterBytes)
	return l
}

// Replace applies all the settings that a person gives.
func (l *Limits) Replace(given Limits) {
	given.Paused = l.Paused
	given.Declared = l.Declared
	given.Tenants.Declared = l.Tenants.Declared
	*l = given
}

func (l *TenantLimits) flow() Flow {
	return Flow{Weight: l.Weight, Concurrency: l.Concurrency, Rate: l.Rate, Burst: l.Burst, MaxBacklog: l.MaxBacklog}
}

// Declare applies the settings that code gives.
func (l *TenantLimits) Declare(given TenantLimits) {
	flow := given.flow().redeclared(l.Declared, l.flow())
	*l = TenantLimits{
		Paused:      l.Paused,
		Weight:      flow.Weight,
		Concurrency: flow.Concurrency,
		Rate:        flow.Rate,
		Burst:       flow.Burst,
		MaxBacklog:  flow.MaxBacklog,
		Declared:    given.flow(),
	}
}

// Replace applies all the settings that a person gives. With none, the tenant takes no key.
func (l *TenantLimits) Replace(given TenantLimits) {
	if given.flow() != (Flow{}) {
		given.Declared = l.Declared
	}
	given.Paused = l.Paused
	*l = given
}
