package schema

import (
	"errors"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
)

// TickID is the id of the job for one instant of one incarnation of a schedule.
func TickID(schedule string, incarnation int64, instant stamp.Time) string {
	return Reserved + schedule + ":" + strconv.FormatInt(incarnation, 10) + ":" + instant.Time().Format(time.RFC3339Nano)
}

// NewJob is the schedule's job, if it is triggered now.
func (s *Schedule) NewJob(now stamp.Time) Job {
	j := s.Job.NewJob(now)
	j.Schedule = s.Name
	if j.Run != nil {
		j.Run.Tick = true
	}
	if j.Key == "" && s.Overlap != OverlapAllow {
		j.Key = Reserved + "schedule:" + s.Name
	}
	return j
}

// TickJob is the schedule's job for one instant.
func (s *Schedule) TickJob(instant, now stamp.Time) Job {
	j := s.NewJob(now)
	j.ID = TickID(s.Name, s.Incarnation, instant)
	j.At = instant
	return j
}

// WholeRecord is the record of the schedule's jobs as if they were enqueued at time zero, with the body in it.
// It is nil if the body needs a key of its own. Only a job that is one key can be created by its
// assignment.
func (s *Schedule) WholeRecord() *Record {
	body := s.Job.encode()
	if !fitsRecord(body) {
		return nil
	}
	record := s.NewJob(0).Record
	record.Body = body
	return &record
}

// EnqueueScheduled returns a write for each job of a trigger or a backfill. They fail with
// [kv.ErrNotFound] once the schedule is deleted.
func (q Queue) EnqueueScheduled(s *Schedule, jobs []Job) []kv.Write {
	body := s.Job.encode() // one copy serves them all
	writes := make([]kv.Write, len(jobs))
	for i, j := range jobs {
		if j.Run != nil {
			j.Run = &RunState{} // an earlier run of that instant may have been undone, so the steps get new ids
		}
		writes[i] = q.create(j, body, q.withRoom(&j, q.Gate().Admit())...)
		writes[i].Guards = append(writes[i].Guards, kv.Created(q.scheduleKey(s.Name), s.Incarnation))
	}
	return writes
}

// A Tick moves a schedule's position on, and may create a job.
type Tick struct {
	Schedule string
	Position Position
	Instant  stamp.Time // of the job to create, or zero
	Cancel   []string   // the jobs that it replaces, which the leader cancels first
	Waiting  []Job      // the same, but only if they are still as the leader saw them
	Blocker  *Job       // the unfinished job for which it is skipped, as the leader saw it
	Hurried  *Job       // likewise, the job whose retry it brings forward
}

// A TickBasis is the schedule and the position from which a tick was planned.
type TickBasis struct {
	Schedule         *Schedule
	Position         PositionVersion
	CalendarRevision int64
}

// MovePosition is the write of a tick's position, if its basis is unchanged. So no instant fires
// twice. Commit it with the assignment that creates the tick's job.
func (q Queue) MovePosition(t *Tick, basis TickBasis) kv.Write {
	key := q.positionKey(t.Schedule)
	w := kv.Write{
		Verb:   "move on schedule",
		Name:   t.Schedule,
		Guards: []kv.Guard{q.scheduleUnchanged(basis.Schedule), kv.Modified(key, basis.Position.revision)},
		Ops:    []kv.Op{{Key: key, Value: lossless.EncodeFlat(&t.Position, basis.Position.unknown, 320)}},
	}
	if name := basis.Schedule.Calendar; name != "" {
		w.Guards = append(w.Guards, kv.Modified(q.calendarKey(name), basis.CalendarRevision))
	}
	return w
}

// Fire returns the writes of a tick whose job, if it has one, must wait for a worker. g is the
// queue's gate, as its leader read it.
func (q Queue) Fire(t *Tick, basis TickBasis, g gate.Gate, now stamp.Time) []kv.Write {
	writes := []kv.Write{q.MovePosition(t, basis)}
	if t.Blocker != nil {
		// The job may have finished without the leader having seen that yet.
		writes = append(writes, q.unchanged("skip a tick for job", t.Blocker))
	}
	if t.Hurried != nil {
		j := *t.Hurried
		j.retryIn(0, now)
		writes = append(writes, q.putRecord("bring forward the retry of job", &j))
	}
	if t.Instant != 0 {
		s := basis.Schedule
		writes = append(writes, q.enqueueRegardless(&s.Job, s.TickJob(t.Instant, now), g.Same()))
	}
	return writes
}

// ErrScheduleEdited ends a tick that was planned from an older spec. Unlike a conflict on a
// job's record, reading again does not get past it.
var ErrScheduleEdited = errors.New("the schedule has been edited")

// ScheduleUnedited is a guard for the cancels of a tick. It fails with [ErrScheduleEdited].
func (q Queue) ScheduleUnedited(s *Schedule) kv.Write {
	return kv.Write{Verb: "guard on schedule", Name: s.Name, Guards: []kv.Guard{q.scheduleUnchanged(s).Or(ErrScheduleEdited)}}
}
