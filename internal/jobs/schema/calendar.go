package schema

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A CalendarSpec is the value of a calendar's key.
type CalendarSpec struct {
	// Dates is whole days, in the zone of whichever schedule uses them, as "2027-12-25". It is sorted.
	Dates  []string    `json:"dates,omitempty"`
	Ranges []TimeRange `json:"ranges,omitempty"`
	// Since is when it was last edited. No instant up to there fires.
	Since stamp.Time `json:"since"`
}

// A TimeRange includes its start, and not its end.
type TimeRange struct {
	From stamp.Time `json:"from"`
	To   stamp.Time `json:"to"`
}

// A Calendar is a spec with its identity, as it was read.
type Calendar struct {
	CalendarSpec
	Name        string
	Incarnation int64
	Revision    int64 // zero if the calendar does not exist
	// Err matches [kv.ErrNotFound] or [kv.ErrCorrupt] if the calendar cannot be used.
	Err error

	unknown lossless.Unknown
}

// DecodeCalendar reads a calendar's key.
func DecodeCalendar(name string, e kv.Entry) Calendar {
	spec, unknown, err := kv.Decode[CalendarSpec](e)
	if !e.Exists() {
		err = kv.ErrNotFound
	}
	return Calendar{CalendarSpec: spec, Name: name, Incarnation: e.Created, Revision: e.Revision(), Err: err, unknown: unknown}
}

// ReadCalendar reads one calendar.
func (q Queue) ReadCalendar(ctx context.Context, reader *kv.Reader, name string) (Calendar, error) {
	e, _, err := reader.Get(ctx, q.calendarKey(name))
	return DecodeCalendar(name, e), err
}

// ReadCalendars reads the queue's calendars, in the order of their names.
func (q Queue) ReadCalendars(ctx context.Context, reader *kv.Reader) (calendars []Calendar, _ error) {
	for e, err := range reader.Scan(ctx, kv.Prefix(q.prefix+calendarsDir)) {
		if err != nil {
			return nil, err
		}
		if kind, name := q.ParseKey(e.Key); kind == CalendarKey {
			calendars = append(calendars, DecodeCalendar(name, e))
		}
	}
	return calendars, nil
}

// PutCalendar is the write that gives a calendar, as it was read, new dates and ranges. It reports false if
// nothing would change.
func (q Queue) PutCalendar(c Calendar, wanted CalendarSpec, now stamp.Time) (w kv.Write, changes bool) {
	if c.Err == nil && slices.Equal(c.Dates, wanted.Dates) && slices.Equal(c.Ranges, wanted.Ranges) {
		return kv.Write{}, false
	}
	wanted.Since = now
	return kv.Write{
		Verb:   "store calendar",
		Name:   c.Name,
		Guards: []kv.Guard{kv.Modified(q.calendarKey(c.Name), c.Revision), q.Gate().Alive()},
		Ops:    []kv.Op{kv.Encode(q.calendarKey(c.Name), wanted, c.unknown)},
	}, true
}

// DeleteCalendar is the write that deletes a calendar that was read.
func (q Queue) DeleteCalendar(c *Calendar) kv.Write {
	key := q.calendarKey(c.Name)
	return kv.Write{Verb: "delete calendar", Name: c.Name, Guards: []kv.Guard{kv.Present(key), kv.Created(key, c.Incarnation)}, Ops: []kv.Op{kv.Delete(key)}}
}

func (q Queue) calendarExists(name string) kv.Guard {
	return kv.Present(q.calendarKey(name)).Or(fmt.Errorf("calendar %q is %w in queue %q: put it first", name, kv.ErrNotFound, q.Name))
}
