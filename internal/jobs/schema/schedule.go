package schema

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// The policies as they are stored. Any other is the default: the latest, and skip.
const (
	MissedSkip     = "skip"
	MissedAll      = "all"
	OverlapAllow   = "allow"
	OverlapQueue   = "queue"
	OverlapReplace = "replace"
	// OverlapReplaceIdle replaces the earlier jobs if none has a worker, and otherwise skips.
	OverlapReplaceIdle = "replace-idle"
	BlockedNext        = "next"
	BlockedPrevious    = "previous"
)

// A Timetable is when a schedule fires.
type Timetable struct {
	Cron      string        `json:"cron"`
	Zone      string        `json:"zone,omitempty"`
	Start     stamp.Time    `json:"start,omitempty"`
	End       stamp.Time    `json:"end,omitempty"`
	MaxTicks  int64         `json:"max_ticks,omitempty"`
	Jitter    time.Duration `json:"jitter,omitempty"`
	Missed    string        `json:"missed,omitempty"`
	MaxMissed int64         `json:"max_missed,omitempty"`
	Dialect   string        `json:"dialect,omitempty"`
	Calendar  string        `json:"calendar,omitempty"`
	Blocked   string        `json:"blocked,omitempty"` // what becomes of a tick that the calendar blocks
}

// A ScheduleSpec is the value of a schedule's key.
type ScheduleSpec struct {
	Generation int64 `json:"generation"`
	Timetable
	Overlap string     `json:"overlap"`
	Owner   string     `json:"owner,omitempty"`
	Paused  bool       `json:"paused,omitempty"`
	Since   stamp.Time `json:"since"`  // no instant up to here fires: it was edited or resumed then
	Anchor  stamp.Time `json:"anchor"` // where an interval counts from
	Job     Template   `json:"job"`
	// Pause is its latest. It has no end while that lasts.
	Pause TimeRange `json:"pause,omitzero"`
	// ZoneErr, in a spec to put, says that its zone is known only from this host's files.
	ZoneErr error `json:"-"`
	// Doubt, likewise, says that its expression probably means something else.
	Doubt error `json:"-"`
}

// A Schedule is a spec with its identity, as it was read.
type Schedule struct {
	ScheduleSpec
	Name        string
	Incarnation int64
	Revision    int64 // zero if the schedule does not exist

	unknown lossless.Unknown
}

// DecodeSchedule fills in the schedule's identity even if its spec is missing or corrupt.
func DecodeSchedule(name string, e kv.Entry) (Schedule, error) {
	spec, unknown, err := kv.Decode[ScheduleSpec](e)
	if !e.Exists() {
		err = kv.ErrNotFound
	}
	return Schedule{ScheduleSpec: spec, Name: name, Incarnation: e.Created, Revision: e.Revision(), unknown: unknown}, err
}

// A ScheduleState is a schedule and its position, read at one revision.
type ScheduleState struct {
	Schedule
	// Position is zero if there is none. One that is corrupt, or of an earlier schedule of the
	// same name, counts as none until the leader replaces it.
	Position Position
	// Calendar is the one that it names, if any, read a moment later.
	Calendar *Calendar
	// Err matches [kv.ErrNotFound] or [kv.ErrCorrupt] if the schedule cannot be used.
	Err error
}

// IsSpent reports whether the schedule has made all the ticks that it may.
func (s *ScheduleState) IsSpent() bool { return s.MaxTicks > 0 && s.Position.Ticks >= s.MaxTicks }

// ReadSchedules reads the named schedules.
func (q Queue) ReadSchedules(ctx context.Context, reader *kv.Reader, names ...string) ([]ScheduleState, error) {
	var keys []string
	for _, name := range names {
		keys = append(keys, q.scheduleKey(name), q.positionKey(name))
	}
	found, _, err := reader.GetAll(ctx, keys...)
	if err != nil {
		return nil, err
	}
	states := make([]ScheduleState, len(names))
	for i, name := range names {
		state := &states[i]
		state.Schedule, state.Err = DecodeSchedule(name, found[2*i])
		position, _, _ := kv.Decode[Position](found[2*i+1])
		if position.Incarnation == state.Incarnation {
			state.Position = position
		}
	}
	return states, q.addCalendars(ctx, reader, states)
}

func (q Queue) addCalendars(ctx context.Context, reader *kv.Reader, states []ScheduleState) error {
	calendars := map[string]*Calendar{}
	for i := range states {
		name := states[i].Timetable.Calendar
		if name != "" && calendars[name] == nil {
			c, err := q.ReadCalendar(ctx, reader, name)
			if err != nil {
				return err
			}
			calendars[name] = &c
		}
		states[i].Calendar = calendars[name]
	}
	return nil
}

// ScanScheduleNames yields the names of the queue's schedules, in order. An error ends it.
func (q Queue) ScanScheduleNames(ctx context.Context, reader *kv.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for e, err := range reader.Scan(ctx, kv.Prefix(q.prefix+schedulesDir)) {
			if err != nil {
				yield("", err)
				return
			}
			if kind, name := q.ParseKey(e.Key); kind == ScheduleKey && !yield(name, nil) {
				return
			}
		}
	}
}

// PutSchedule is the write that gives a schedule, as it was read, the wanted timetable, overlap
// policy, job and owner. Only a new schedule gets the wanted pause. It reports false if nothing would change.
func (q Queue) PutSchedule(s Schedule, wanted ScheduleSpec, now stamp.Time) (w kv.Write, changes bool) {
	old := s.ScheduleSpec
	if s.Revision == 0 {
		s.Paused = wanted.Paused
	}
	if s.Revision == 0 && s.Paused {
		s.Pause.From = now
	}
	s.Timetable = wanted.Timetable
	s.Overlap = wanted.Overlap
	s.Job = wanted.Job
	s.Owner = cmp.Or(wanted.Owner, old.Owner)
	if s.Timetable != old.Timetable {
		s.Since = now
	}
	if s.Cron != old.Cron {
		s.Anchor = stamp.Of(now.Time().Truncate(time.Millisecond))
	}
	if bytes.Equal(kv.Encode("", s.ScheduleSpec, nil).Value, kv.Encode("", old, nil).Value) {
		return kv.Write{}, false
	}
	w = q.putNextGeneration(s)
	if s.Calendar != "" {
		w.Guards = append(w.Guards, q.calendarExists(s.Calendar))
	}
	return w, true
}

// SetSchedulePaused is the write that pauses or resumes a schedule. No instant up to now fires.
func (q Queue) SetSchedulePaused(s Schedule, paused bool, now stamp.Time) kv.Write {
	s.Paused = paused
	s.Pause.To = now
	if paused {
		s.Pause = TimeRange{From: now}
	}
	s.Since = now
	return q.putNextGeneration(s)
}

func (q Queue) putNextGeneration(s Schedule) kv.Write {
	s.Generation++
	return kv.Write{
		Verb:   "store",
		Name:   s.Name,
		Guards: []kv.Guard{q.scheduleUnchanged(&s), q.Gate().Alive()},
		Ops:    []kv.Op{kv.Encode(q.scheduleKey(s.Name), s.ScheduleSpec, s.unknown)},
	}
}

// DeleteSchedule is the write that deletes a schedule and its position. Its jobs stay.
func (q Queue) DeleteSchedule(s Schedule) kv.Write {
	return kv.Write{
		Verb:   "delete",
		Name:   s.Name,
		Guards: []kv.Guard{q.scheduleUnchanged(&s)},
		Ops:    []kv.Op{kv.Delete(q.scheduleKey(s.Name)), kv.Delete(q.positionKey(s.Name))},
	}
}

func (q Queue) scheduleUnchanged(s *Schedule) kv.Guard {
	return kv.Modified(q.scheduleKey(s.Name), s.Revision)
}
