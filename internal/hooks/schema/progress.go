package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
)

// What a webhook that orders by key holds back, at most. Its cursor lists all of that, and every process mirrors the
// cursor. At either bound the webhook takes up no new event, and gives none up.
const (
	// MaxUnfinished bounds the events that are open or held.
	MaxUnfinished = 10_000
	// MaxFailing is how many calls can wait for a retry while the others still have all their slots.
	MaxFailing = 256
)

// Progress is how far a run of events has been sent. Every event before Next is finished, but
// for those that are open or held.
type Progress struct {
	Next int64      `json:"next"`
	Open []OpenCall `json:"open,omitempty"` // by Number
	// Held is the events that have had no call yet, because an earlier one of their key was open.
	Held map[KeyDigest]Numbers `json:"held,omitempty"`
	// Generation is that of the spec under which the open calls were tried.
	Generation int64 `json:"generation,omitempty"`
}

// A KeyDigest stands for an ordering key. It is empty for an event that has none.
type KeyDigest string

// Key returns the digest of the event's ordering key.
func (m *Metadata) Key() KeyDigest {
	if m.OrderingKey == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(m.OrderingKey))
	return KeyDigest(hex.EncodeToString(sum[:8]))
}

// An OpenCall is events that go in one call. It is being made, or waits: for a retry, or for more events.
type OpenCall struct {
	// Number is the first event, and With the others.
	Number int64   `json:"number"`
	With   Numbers `json:"with,omitempty"`
	// Keys has the ordering key of each event, once.
	Keys     []KeyDigest `json:"keys,omitempty"`
	Failures int         `json:"failures,omitempty"`
	Since    stamp.Time  `json:"since,omitempty"` // the first failure
	Due      stamp.Time  `json:"due,omitempty"`
}

// Events returns the numbers of all the call's events.
func (c *OpenCall) Events() Numbers { return append(Numbers{c.Number}, c.With...) }

// SetEvents replaces them. There must be at least one.
func (c *OpenCall) SetEvents(events Numbers) {
	c.Number = events[0]
	c.With = nil
	if len(events) > 1 {
		c.With = events[1:]
	}
}

// Size is how many events the call has.
func (c *OpenCall) Size() int { return 1 + len(c.With) }

// Last is the call's last event. Events are given up oldest first, so this one stays for as long as any does.
func (c *OpenCall) Last() int64 {
	if len(c.With) == 0 {
		return c.Number
	}
	return c.With[len(c.With)-1]
}

// Clone returns a copy that shares no memory.
func (p Progress) Clone() Progress {
	p.Open = slices.Clone(p.Open)
	for i := range p.Open {
		p.Open[i].With = slices.Clone(p.Open[i].With)
		p.Open[i].Keys = slices.Clone(p.Open[i].Keys)
	}
	p.Held = maps.Clone(p.Held)
	for key, held := range p.Held {
		p.Held[key] = slices.Clone(held)
	}
	return p
}

// SortOpen puts the open calls back in order.
func (p Progress) SortOpen() {
	slices.SortFunc(p.Open, func(a, b OpenCall) int { return cmp.Compare(a.Number, b.Number) })
}

// Unfinished returns the events that are open or held.
func (p Progress) Unfinished() (events Numbers) {
	for _, open := range p.Open {
		events = append(append(events, open.Number), open.With...)
	}
	for _, held := range p.Held {
		events = append(events, held...)
	}
	slices.Sort(events)
	return events
}

// HeldCount is how many events are held.
func (p Progress) HeldCount() (count int) {
	for _, held := range p.Held {
		count += len(held)
	}
	return count
}

// valid reports whether the open calls are in order, and each event is there once, from 1 or more up to Next.
func (p Progress) valid() bool {
	last := int64(0)
	for _, open := range p.Open {
		if open.Number <= last || len(open.With) > 0 && open.With[0] <= open.Number {
			return false
		}
		last = open.Number
	}
	for _, held := range p.Held {
		if len(held) == 0 {
			return false
		}
	}
	last = 0
	for _, number := range p.Unfinished() {
		if number == last {
			return false
		}
		last = number
	}
	return p.Next > last
}

// Floor is the number up to which every event is finished.
func (p Progress) Floor() int64 {
	first := p.Next
	if len(p.Open) > 0 {
		first = p.Open[0].Number
	}
	for _, held := range p.Held {
		first = min(first, held[0])
	}
	return first - 1
}

// Finished reports whether an event needs no more calls.
func (p Progress) Finished(number int64) bool {
	return number < p.Next && !p.Unfinished().Has(number)
}

// RaiseFloor finishes every event up to floor. It returns those that were not finished yet, as
// losses for the given reason. It does not change the memory that p shares with its copies.
//
// A call that loses an event by a skip starts afresh, since that event may be why it failed.
func (p *Progress) RaiseFloor(floor int64, reason Reason) (losses []Loss) {
	if floor <= p.Floor() {
		return nil
	}
	unfinished := p.Unfinished()
	lost, _ := unfinished.Cut(floor)
	if len(unfinished) > MaxParallel && len(lost) > 0 {
		losses = []Loss{LossOf(lost, reason)} // one commit has no room for a record of each run
	} else {
		for _, number := range lost {
			losses = appendLoss(losses, Loss{First: number, Last: number, Reason: reason})
		}
	}
	if p.Next <= floor {
		losses = appendLoss(losses, Loss{First: p.Next, Last: floor, Reason: reason})
		p.Next = floor + 1
	}

	before := *p
	p.Open = nil
	for _, open := range before.Open {
		gone, left := open.Events().Cut(floor)
		if len(gone) > 0 && reason == Skipped {
			open = OpenCall{Keys: open.Keys}
		}
		if len(left) > 0 {
			open.SetEvents(left)
			p.Open = append(p.Open, open)
		}
	}
	p.SortOpen()
	p.Held = nil
	for key, held := range before.Held {
		if _, left := held.Cut(floor); len(left) > 0 {
			p.Hold(key, left...)
		}
	}
	return losses
}

// Hold adds events to those that are held for a key. They must be later than those.
func (p *Progress) Hold(key KeyDigest, events ...int64) {
	if p.Held == nil {
		p.Held = map[KeyDigest]Numbers{}
	}
	p.Held[key] = append(p.Held[key], events...)
}

// Find returns the open call that has an event, or nil.
func (p Progress) Find(number int64) *OpenCall {
	for i := range p.Open {
		if open := &p.Open[i]; open.Number == number || open.With.Has(number) {
			return open
		}
	}
	return nil
}
