package schema

import (
	"context"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/process"
)

// A Reason says why events were given up.
type Reason string

// The reasons, which package webhook describes.
const (
	Exhausted  Reason = "exhausted"
	Skipped    Reason = "skipped"
	Overflowed Reason = "overflowed"
	Expired    Reason = "expired"
	Filtered   Reason = "filtered"
	Unreadable Reason = "unreadable"
)

// CannotRead starts what a status says of a loss that is [Unreadable].
const CannotRead = "it cannot read event"

// maxLosses is how many are kept for each webhook.
const maxLosses = 10_000

// LossesMatterFor is how long after its last loss a webhook counts as failing.
const LossesMatterFor = time.Hour

// Losing describes the latest stretch in which a webhook gave events up, other than by hand.
type Losing struct {
	// Since is the time of its first loss, and First the number of that one's record.
	Since stamp.Time `json:"since"`
	First int64      `json:"first"`
	// Time is that of the last loss, and Record the number of its record.
	Time   stamp.Time `json:"time"`
	Record int64      `json:"record"`
}

// Recent reports whether the stretch still goes on.
func (l Losing) Recent(now stamp.Time) bool { return l.Time != 0 && now.Sub(l.Time) < LossesMatterFor }

// A Loss is a run of events that a webhook has given up.
type Loss struct {
	First  int64      `json:"first"`
	Last   int64      `json:"last"`
	Reason Reason     `json:"reason"`
	Time   stamp.Time `json:"time"`
	// Only, unless it is empty, is those of the run that were given up.
	Only Numbers `json:"only,omitempty"`
	// Again says that the events had been given up before, and so are counted already.
	Again bool `json:"again,omitempty"`
	// The rest is set for [Exhausted], whose runs are of one call. ID and Type need a call of one event.
	ID       string `json:"id,omitempty"`
	Type     string `json:"type,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	Error    string `json:"error,omitempty"`
}

// LossOf returns the loss of some events, at least one.
func LossOf(events Numbers, reason Reason) Loss {
	l := Loss{First: events[0], Last: events[len(events)-1], Reason: reason}
	if l.Count() > int64(len(events)) {
		l.Only = events
	}
	return l
}

// Count is how many events were given up.
func (l Loss) Count() int64 {
	if len(l.Only) > 0 {
		return int64(len(l.Only))
	}
	return l.Last - l.First + 1
}

// Has reports whether an event is among them.
func (l Loss) Has(number int64) bool {
	return l.First <= number && number <= l.Last && (len(l.Only) == 0 || l.Only.Has(number))
}

// Between returns the part of the loss from one event to another, both included, if it has any.
func (l Loss) Between(first, last int64) (_ Loss, found bool) {
	l.First = max(l.First, first)
	l.Last = min(l.Last, last)
	if len(l.Only) == 0 {
		return l, l.First <= l.Last
	}
	_, l.Only = l.Only.Cut(l.First - 1)
	l.Only, _ = l.Only.Cut(l.Last)
	if len(l.Only) == 0 {
		return l, false
	}
	l.First = l.Only[0]
	l.Last = l.Only[len(l.Only)-1]
	return l, true
}

// Runs returns the loss as runs without gaps.
func (l Loss) Runs() (runs []Loss) {
	if len(l.Only) == 0 {
		return []Loss{l}
	}
	run := l
	run.Only = nil
	for _, number := range l.Only {
		if n := len(runs); n > 0 && runs[n-1].Last+1 == number {
			runs[n-1].Last = number
			continue
		}
		run.First = number
		run.Last = number
		runs = append(runs, run)
	}
	return runs
}

// continues reports whether l can be recorded by extending an earlier run.
func (l Loss) continues(earlier Loss) bool {
	return len(l.Only)+len(earlier.Only) == 0 && earlier.Last+1 == l.First && earlier.Reason == l.Reason && l.Reason != Exhausted
}

func appendLoss(losses []Loss, l Loss) []Loss {
	if n := len(losses); n > 0 && l.continues(losses[n-1]) {
		losses[n-1].Last = l.Last
		return losses
	}
	return append(losses, l)
}

// giveUp is the one function through which events are given up. It counts the losses in a
// cursor, and returns the writes that record and announce them, the record first. They must be
// committed with that cursor.
func (w Webhook) giveUp(h *Hook, c *Cursor, losses []Loss, now stamp.Time) []kv.Write {
	if len(losses) == 0 {
		return nil
	}
	record := kv.Write{Verb: "record what was given up"}
	var alert notice
	for _, l := range losses {
		l.Time = now
		c.countLoss(l)
		record.Ops = append(record.Ops, kv.Encode(numbered(w.lossesDir(), c.Losses), l, nil))
		alert.GivenUp = append(alert.GivenUp, newNoticeLosses(l)...)
	}
	if c.DroppedLosses() {
		oldest := kv.Span{Key: w.lossesDir(), End: numbered(w.lossesDir(), c.Losses-maxLosses+1)}
		record.Ops = append(record.Ops, kv.DeleteSpan(oldest))
	}
	return append([]kv.Write{record}, w.announce(h, TypeGaveUp, alert)...)
}

func (c *Cursor) countLoss(l Loss) {
	c.Losses++
	if !l.Again {
		c.GivenUp += l.Count()
	}
	if l.Reason == Skipped || l.Reason == Filtered {
		return
	}
	if !c.Losing.Recent(l.Time) {
		c.Losing.Since = l.Time
		c.Losing.First = c.Losses
	}
	c.Losing.Time = l.Time
	c.Losing.Record = c.Losses
}

// Abandon returns the writes by which a topic's leader stores a cursor that it has raised, and
// the losses that this caused. They fail with [kv.ErrConflict] if the cursor has moved, or an
// edit may have lifted the reason.
//
// A webhook that is stuck loses a few events at every review. So Abandon reads the last record,
// and extends it if the new run continues it.
func (w Webhook) Abandon(ctx context.Context, reader *kv.Reader, h *Hook, c StoredCursor, losses []Loss, now stamp.Time) ([]kv.Write, error) {
	stored, _, err := reader.Get(ctx, numbered(w.lossesDir(), c.Losses))
	if err != nil {
		return nil, err
	}
	earlier, unknown, _ := kv.Decode[Loss](stored)
	writes := w.giveUp(h, &c.Cursor, losses, now)
	if len(losses) == 1 && losses[0].continues(earlier) {
		c.Losses--
		c.Losing.First = min(c.Losing.First, c.Losses)
		c.Losing.Record = c.Losses
		earlier.Last = losses[0].Last
		earlier.Time = now
		writes[0].Guards = []kv.Guard{kv.Modified(stored.Key, stored.Modified)}
		writes[0].Ops = []kv.Op{kv.Encode(stored.Key, earlier, unknown)}
	}
	unedited := kv.Write{Verb: "guard on webhook", Name: w.Name, Guards: []kv.Guard{kv.Modified(w.key(specKey), h.Revision)}}
	return append(writes, w.putCursor(&c), unedited), nil
}

// ReportLosses logs and counts losses that a leader has committed.
func (w Webhook) ReportLosses(ctx context.Context, p *process.Process, losses []Loss) {
	for _, l := range losses {
		p.Telemetry.GaveUp(ctx, w.Name, string(l.Reason), l.Count())
		p.Log.Warn("events given up",
			zap.String("webhook", w.Name),
			zap.String("reason", string(l.Reason)),
			zap.Int64("first", l.First),
			zap.Int64("last", l.Last))
	}
}

// lastLoss finds [Cursor.Losses] again, for a cursor that is corrupt.
func (w Webhook) lastLoss(ctx context.Context, reader *kv.Reader) (last int64, err error) {
	for e, err := range reader.Scan(ctx, w.LossesSpan()) {
		if err != nil {
			return 0, err
		}
		n, _ := strconv.ParseInt(e.Key[len(w.lossesDir()):], 10, 64)
		last = max(last, n)
	}
	return last, nil
}

// LossesSpan is the records of what the webhook has given up, oldest first.
func (w Webhook) LossesSpan() kv.Span { return kv.Prefix(w.lossesDir()) }

// LossSpan is one of those records.
func (w Webhook) LossSpan(record int64) kv.Span { return kv.Span{Key: numbered(w.lossesDir(), record)} }

// LossesFrom is one of those records, and all that follow it.
func (w Webhook) LossesFrom(record int64) kv.Span {
	return kv.Span{Key: w.LossSpan(record).Key, End: w.LossesSpan().End}
}

// DroppedLosses reports whether the oldest records may have been deleted to make room.
func (c *Cursor) DroppedLosses() bool { return c.Losses > maxLosses }

// DecodeLoss reads a key in the [Webhook.LossesSpan].
func DecodeLoss(e kv.Entry) (Loss, error) {
	loss, _, err := kv.Decode[Loss](e)
	return loss, err
}
