package webhook

import (
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// progress is how far a run of events has been sent. Every event before Next is
// finished, but for those that are open.
type progress struct {
	Next int64   `json:"next"`
	Open []tries `json:"open,omitempty"` // in order
	// Generation is that of the spec under which the open events were tried.
	Generation int64 `json:"generation,omitempty"`
}

// tries is an event that is under way.
type tries struct {
	Number   int64      `json:"number"`
	Failures int        `json:"failures,omitempty"`
	Since    stamp.Time `json:"since,omitempty"` // the first failure
	Due      stamp.Time `json:"due,omitempty"`
}

// sound reports whether the numbers rise, from 1 or more up to Next.
func (p progress) sound() bool {
	last := int64(0)
	for _, open := range p.Open {
		if open.Number <= last {
			return false
		}
		last = open.Number
	}
	return p.Next > last
}

// floor is the number up to which every event is finished.
func (p progress) floor() int64 {
	if len(p.Open) > 0 {
		return p.Open[0].Number - 1
	}
	return p.Next - 1
}

// raise finishes every event up to floor, and returns the runs of those that were
// not finished yet.
func (p *progress) raise(floor int64) (runs []loss) {
	for len(p.Open) > 0 && p.Open[0].Number <= floor {
		runs = appendLoss(runs, loss{First: p.Open[0].Number, Last: p.Open[0].Number})
		p.Open = p.Open[1:]
	}
	if p.Next <= floor {
		runs, p.Next = appendLoss(runs, loss{First: p.Next, Last: floor}), floor+1
	}
	return runs
}

// find returns the place of an open event, or -1.
func (p progress) find(number int64) int {
	return slices.IndexFunc(p.Open, func(t tries) bool { return t.Number == number })
}

// A cursor is a webhook's progress through its topic. Its leader moves it. Anyone
// else only raises its floor, or starts a new epoch; the leader can merge either
// with what it has sent since it last saved.
type cursor struct {
	progress
	// Epoch grows when the cursor is placed anew.
	Epoch int64 `json:"epoch,omitempty"`
	// Skipped is the last event that was skipped by hand.
	Skipped int64 `json:"skipped,omitempty"`
	// Saves counts the leaders' writes, so that one whose reply was lost can be
	// told from anyone else's.
	Saves int64 `json:"saves,omitempty"`
	// GivenUp counts the events given up, and Losses the records of that.
	GivenUp int64 `json:"given_up,omitempty"`
	Losses  int64 `json:"losses,omitempty"`
	// Unable is here because every process mirrors the cursor.
	Unable unable `json:"unable,omitzero"`
}

// A mark is a cursor as it was read.
type mark struct {
	cursor
	revision int64
	unknown  lossless.Unknown
}

// decodeMark returns, for a corrupt cursor, enough to replace it.
func decodeMark(e kv.Entry) (mark, error) {
	c, unknown, err := kv.Decode[cursor](e)
	if err == nil && !c.sound() {
		err = kv.Corrupt(e.Key, errors.New("the cursor is missing, or out of order"))
	}
	return mark{c, e.Revision(), unknown}, err
}

// move is the write of a cursor that is otherwise as it was read.
func (w Ref) move(m mark) kv.Write {
	key := w.key(cursorKey)
	return kv.Write{Verb: "move the cursor", Guards: []kv.Guard{kv.Modified(key, m.revision)}, Ops: []kv.Op{kv.Encode(key, m.cursor, m.unknown)}}
}
