package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A Calendar is times at which schedules must not fire, such as public holidays and maintenance windows. The schedules
// of its queue can name it in [Schedule.Calendar]. It has at most 5,000 dates and ranges.
type Calendar struct {
	// Dates is whole days, written as "2027-12-25". Each schedule reads them in its own zone.
	Dates  []string
	Ranges []TimeRange
}

// A TimeRange includes From, and not To.
type TimeRange struct{ From, To time.Time }

// Validate returns what is wrong with the calendar itself. It uses no etcd.
func (c Calendar) Validate() error {
	_, err := c.stored()
	return err
}

func (c Calendar) stored() (spec schema.CalendarSpec, _ error) {
	if n := len(c.Dates) + len(c.Ranges); n > check.MaxCalendarEntries {
		return spec, fmt.Errorf("the calendar is %w: it has %d dates and ranges, and the limit is %d", check.ErrTooLarge, n, check.MaxCalendarEntries)
	}
	for _, text := range c.Dates {
		if date, err := time.Parse(time.DateOnly, text); err != nil || date.Year() < 1970 {
			return spec, check.Invalid(fmt.Errorf("%.40q is not a date such as 2027-12-25, from 1970 on", text))
		}
	}
	spec.Dates = slices.Compact(slices.Sorted(slices.Values(c.Dates)))
	for _, r := range c.Ranges {
		if err := errors.Join(check.Time("From", r.From), check.Time("To", r.To)); err != nil {
			return spec, err
		}
		if r.From.IsZero() || !r.From.Before(r.To) {
			return spec, check.Invalid(fmt.Errorf("the range from %s must end after it starts", r.From.Format(time.RFC3339)))
		}
		spec.Ranges = append(spec.Ranges, schema.TimeRange{From: stamp.Of(r.From), To: stamp.Of(r.To)})
	}
	slices.SortFunc(spec.Ranges, func(a, b schema.TimeRange) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	spec.Ranges = slices.Compact(spec.Ranges)
	return spec, nil
}

// CalendarInfo is a stored calendar, with its dates and ranges in order.
type CalendarInfo struct {
	Calendar
	Queue, Name string
	// Incarnation tells it from an earlier calendar of the same name.
	Incarnation int64
	EditedAt    time.Time
	// LastDate is the start of its last date, in UTC, or zero. Add next year's before then.
	LastDate time.Time
}

func (q QueueRef) calendarInfo(c *schema.Calendar) CalendarInfo {
	info := CalendarInfo{Calendar: Calendar{Dates: c.Dates}, Queue: q.name, Name: c.Name, EditedAt: c.Since.Time(), LastDate: lastDate(c)}
	info.Incarnation = c.Incarnation
	for _, r := range c.Ranges {
		info.Ranges = append(info.Ranges, TimeRange{From: r.From.Time(), To: r.To.Time()})
	}
	return info
}

func lastDate(c *schema.Calendar) (last time.Time) {
	if len(c.Dates) > 0 {
		last, _ = time.Parse(time.DateOnly, c.Dates[len(c.Dates)-1]) // it was checked when it was put
	}
	return last
}

// A CalendarRef refers to a stored calendar, by its queue and name.
type CalendarRef struct {
	queue QueueRef
	name  string
	seen  kv.Seen
}

// AsSeen is [ScheduleRef.AsSeen] for a calendar.
func (r CalendarRef) AsSeen(incarnation int64) CalendarRef {
	r.seen = kv.Seen{Incarnation: incarnation}
	return r
}

// Calendar refers to one of the queue's calendars.
func (q QueueRef) Calendar(name string) CalendarRef { return CalendarRef{queue: q, name: name} }

// Name is the calendar's name.
func (r CalendarRef) Name() string { return r.name }

func (r CalendarRef) wrap(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s calendar %.300q in queue %.300q: %w", verb, r.name, r.queue.name, err)
}

func (r CalendarRef) read(ctx context.Context) (schema.Calendar, error) {
	if err := errors.Join(r.queue.check(), check.Name("the calendar's name", r.name)); err != nil {
		return schema.Calendar{}, err
	}
	stored, err := r.queue.stored.ReadCalendar(ctx, r.queue.s.db.Reader(), r.name)
	if err == nil && stored.Revision != 0 {
		err = r.seen.Check(stored.Incarnation, "")
	}
	return stored, err
}

// Put creates the calendar, or replaces its dates and ranges. Putting the same again changes nothing.
//
// An edit takes effect at once. As with an edit of a schedule, no tick before it fires any more. Nor does one fire a
// second time because the edit has moved it.
func (r CalendarRef) Put(ctx context.Context, c Calendar) error {
	return r.put(ctx, c, func(*schema.Calendar) error { return nil })
}

// Create is [CalendarRef.Put] that fails with [store.ErrExists] if there is one.
func (r CalendarRef) Create(ctx context.Context, c Calendar) error {
	return r.put(ctx, c, func(stored *schema.Calendar) error {
		if stored.Revision != 0 {
			return kv.ErrExists
		}
		return nil
	})
}

// Update is [CalendarRef.Put] for one that still has the [CalendarInfo.EditedAt] that was read. It fails with [store.ErrConflict] or [store.ErrNotFound].
func (r CalendarRef) Update(ctx context.Context, editedAt time.Time, c Calendar) error {
	return r.put(ctx, c, func(stored *schema.Calendar) error {
		switch {
		case stored.Revision == 0:
			return kv.ErrNotFound
		case stored.Since != stamp.Of(editedAt):
			return kv.Stale("someone has edited the calendar")
		}
		return nil
	})
}

func (r CalendarRef) put(ctx context.Context, c Calendar, expect func(*schema.Calendar) error) error {
	wanted, err := c.stored()
	if err != nil {
		return r.wrap("put", err)
	}
	return r.wrap("put", kv.RetryOnConflict(ctx, func() error {
		stored, err := r.read(ctx)
		if err := cmp.Or(err, expect(&stored)); err != nil {
			return err
		}
		w, changes := r.queue.stored.PutCalendar(stored, wanted, r.queue.s.now())
		if !changes {
			return nil
		}
		return r.queue.s.commit(ctx, w)
	}))
}

// Get reads the calendar. It fails with [store.ErrNotFound].
func (r CalendarRef) Get(ctx context.Context) (CalendarInfo, error) {
	stored, err := r.read(ctx)
	return r.queue.calendarInfo(&stored), r.wrap("get", cmp.Or(err, stored.Err))
}

// Delete removes the calendar. It fails with [ErrCalendarInUse] while a schedule names it. A schedule that is put at the
// same moment fires nothing until it has a calendar again.
func (r CalendarRef) Delete(ctx context.Context) error {
	stored, err := r.read(ctx)
	if err != nil {
		return r.wrap("delete", err)
	}
	for s, err := range r.queue.Schedules(ctx) {
		if s.Calendar == r.name {
			return r.wrap("delete", fmt.Errorf("%w: schedule %q uses it", ErrCalendarInUse, s.Name))
		}
		if err != nil && !errors.Is(err, kv.ErrCorrupt) {
			return err
		}
	}
	return r.wrap("delete", r.queue.s.commit(ctx, r.queue.stored.DeleteCalendar(&stored)))
}

// Calendars returns the queue's calendars, in the order of their names. One that is corrupt has only its name.
func (q QueueRef) Calendars(ctx context.Context) ([]CalendarInfo, error) {
	if err := q.check(); err != nil {
		return nil, q.wrap("list the calendars of", err)
	}
	stored, err := q.stored.ReadCalendars(ctx, q.s.db.Reader())
	infos := make([]CalendarInfo, len(stored))
	for i := range stored {
		infos[i] = q.calendarInfo(&stored[i])
	}
	return infos, q.wrap("list the calendars of", err)
}
