package schema

import (
	"github.com/tenure/tenure/internal/stamp"
)

// Progress is how far a run of events has been sent. Every event before Next is finished, but
// for those that are open.
type Progress struct {
	Next int64       `json:"next"`
	Open []OpenEvent `json:"open,omitempty"` // in order
	// Generation is that of the spec under which the open events were tried.
	Generation int64 `json:"generation,omitempty"`
}

// An OpenEvent is being called, or waits for a retry.
type OpenEvent struct {
	Number   int64      `json:"number"`
	Failures int        `json:"failures,omitempty"`
	Since    stamp.Time `json:"since,omitempty"` // the first failure
	Due      stamp.Time `json:"due,omitempty"`
}

// valid reports whether the numbers rise, from 1 or more up to Next.
func (p Progress) valid() bool {
	last := int64(0)
	for _, open := range p.Open {
		if open.Number <= last {
			return false
		}
		last = open.Number
	}
	return p.Next > last
}

// Floor is the number up to which every event is finished.
func (p Progress) Floor() int64 {
	if len(p.Open) > 0 {
		return p.Open[0].Number - 1
	}
	return p.Next - 1
}

// RaiseFloor finishes every event up to floor. It returns those that were not finished yet, as
// losses for the given reason.
func (p *Progress) RaiseFloor(floor int64, reason Reason) (losses []Loss) {
	for len(p.Open) > 0 && p.Open[0].Number <= floor {
		number := p.Open[0].Number
		losses = appendLoss(losses, Loss{First: number, Last: number, Reason: reason})
		p.Open = p.Open[1:]
	}
	if p.Next <= floor {
		losses = appendLoss(losses, Loss{First: p.Next, Last: floor, Reason: reason})
		p.Next = floor + 1
	}
	return losses
}

// Find returns the open event with the given number, or nil.
func (p Progress) Find(number int64) *OpenEvent {
	for i := range p.Open {
		if p.Open[i].Number == number {
			return &p.Open[i]
		}
	}
	return nil
}
