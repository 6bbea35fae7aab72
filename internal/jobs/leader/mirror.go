package leader

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/telemetry"
)

// errRelisted ends a term whose feed has lost its place. A new dispatcher would not know of
// the commits that are in flight. A new term fences them off.
var errRelisted = errors.New("the queue's history was compacted under its leader")

// A mirror decodes a queue's keys and gives them to its dispatcher. It also keeps the revisions
// that the leader's guards compare. The leader's mutex protects it.
type mirror struct {
	queue     schema.Queue
	headStart time.Duration
	lookahead time.Duration
	log       *zap.Logger
	telemetry *telemetry.Recorder

	dispatcher     *dispatch.Dispatcher
	configRevision int64
	schedules      map[string]*schema.Schedule
	calendars      map[string]*schema.Calendar
	positions      map[string]schema.PositionVersion
	scratch        schema.Job // saves an allocation for each record

	loaded bool  // the listing is complete
	inUse  bool  // the dispatcher has made a plan
	err    error // why the mirror can no longer be used
}

func (m *mirror) apply(u kv.Update) {
	if u.Reset && m.inUse {
		m.err = errRelisted
	}
	if m.err != nil {
		return
	}
	if u.Reset {
		m.dispatcher = dispatch.New(u.Size)
		m.dispatcher.Ahead = m.headStart
		m.dispatcher.Lookahead = m.lookahead
		m.configRevision = 0
		m.schedules = map[string]*schema.Schedule{}
		m.calendars = map[string]*schema.Calendar{}
		m.positions = map[string]schema.PositionVersion{}
	}
	for _, e := range u.Entries {
		if err := m.applyEntry(e); err != nil {
			m.log.Error("corrupt record left out", zap.Int64("revision", e.Modified), zap.Error(err))
		}
	}
	m.loaded = u.Revision != 0
}

// applyEntry takes in one key. A key that is corrupt counts as absent.
func (m *mirror) applyEntry(e kv.Entry) error {
	kind, name := m.queue.ParseKey(e.Key)
	switch kind {
	case schema.JobKey:
		return m.applyJob(name, e)
	case schema.WorkerKey:
		return m.applyWorker(name, e)
	case schema.ScheduleKey:
		return m.applySchedule(name, e)
	case schema.CalendarKey:
		return m.applyCalendar(name, e)
	case schema.PositionKey:
		return m.applyPosition(name, e)
	case schema.BatchKey:
		return m.applyBatch(name, e)
	case schema.WakeKey:
		m.dispatcher.SetWake(schema.Wake{Job: name, Revision: e.Revision()})
	case schema.StartKey:
		m.dispatcher.SetStart(name, e.Exists())
	case schema.IntactKey:
		m.dispatcher.SetIntactSince(e.Created)
	case schema.RefusedKey:
		m.dispatcher.SetRefusal(schema.Refusal{Source: schema.ParseSource(name), Refused: e.Exists()})
	case schema.ConfigKey:
		limits, err := schema.DecodeLimits(e)
		m.configRevision = e.Revision()
		m.dispatcher.SetLimits(limits)
		return err
	case schema.RateKey:
		rate, err := schema.DecodeRate(e)
		m.dispatcher.SetRate(rate)
		return err
	case schema.TenantKey:
		limits, err := schema.DecodeTenantLimits(e)
		m.dispatcher.SetTenant(name, limits)
		return err
	case schema.TenantFullKey:
		m.dispatcher.SetTenantFull(name, e.Exists())
	case schema.TenantRateKey:
		rate, err := schema.DecodeRate(e)
		m.dispatcher.SetTenantRate(name, rate, e.Revision())
		return err
	}
	return nil
}

func (m *mirror) applyJob(id string, e kv.Entry) error {
	if !e.Exists() {
		m.dispatcher.DropJob(id)
		return nil
	}
	if err := m.scratch.Decode(id, e); err != nil {
		m.dispatcher.DropJob(id)
		return err
	}
	if unread := m.scratch.Unread(); unread > 0 && m.inUse && m.scratch.Recalled == 0 && !m.scratch.Trimmed {
		reportUnread(m.log, m.telemetry, m.queue.Name, &m.scratch, unread-m.dispatcher.Unread(id))
	}
	m.dispatcher.SetJob(m.scratch)
	return nil
}

// reportUnread is the leader's to call, since a run can end in many places, and its leader sees them all.
func reportUnread(log *zap.Logger, metrics *telemetry.Recorder, queue string, j *schema.Job, more int) {
	if more > 0 {
		log.Warn(`a run has ended with signals that it has not received: see "tenure workflows get"; have its workflow declare its signals, or send them with a run to start`,
			zap.String("job", j.ID), zap.Int64("incarnation", j.Created), zap.String("kind", j.Kind), zap.Int("signals", more))
		metrics.Unread(context.Background(), queue, j.Kind, more)
	}
}

func (m *mirror) applyBatch(name string, e kv.Entry) error {
	b, err := schema.DecodeBatch(name, e)
	if err != nil {
		b = schema.Batch{Name: name}
	}
	m.dispatcher.SetBatch(b)
	if !e.Exists() {
		return nil
	}
	return err
}

func (m *mirror) applyWorker(id string, e kv.Entry) error {
	if !e.Exists() {
		m.dispatcher.DropWorker(id)
		return nil
	}
	worker, err := schema.DecodeWorker(id, e)
	m.dispatcher.SetWorker(worker)
	return err
}

func (m *mirror) applySchedule(name string, e kv.Entry) error {
	delete(m.schedules, name)
	m.dispatcher.SetSchedule(name, nil)
	if !e.Exists() {
		return nil
	}
	stored, err := schema.DecodeSchedule(name, e)
	if err != nil {
		return err
	}
	m.schedules[name] = &stored
	return m.prepareSchedule(&stored)
}

func (m *mirror) prepareSchedule(stored *schema.Schedule) error {
	spec, err := dispatch.NewSchedule(stored, m.calendars[stored.Calendar])
	if err == nil {
		spec.Job = stored.WholeRecord()
	}
	m.dispatcher.SetSchedule(stored.Name, spec)
	return err
}

// applyCalendar also has the schedules that name it worked out anew. A listing has it before them.
func (m *mirror) applyCalendar(name string, e kv.Entry) (err error) {
	delete(m.calendars, name)
	if e.Exists() {
		m.calendars[name] = new(schema.DecodeCalendar(name, e))
	}
	for _, stored := range m.schedules {
		if stored.Calendar == name {
			err = cmp.Or(m.prepareSchedule(stored), err)
		}
	}
	return err
}

func (m *mirror) applyPosition(name string, e kv.Entry) error {
	position, version, err := schema.DecodePosition(e)
	if e.Exists() {
		m.positions[name] = version
	} else {
		delete(m.positions, name)
	}
	m.dispatcher.SetPosition(name, position)
	return err
}

// withBasis pairs a planned tick with the schedule and position that the mirror shows now.
func (m *mirror) withBasis(t *schema.Tick) tick {
	basis := schema.TickBasis{Schedule: m.schedules[t.Schedule], Position: m.positions[t.Schedule]}
	if calendar := m.calendars[basis.Schedule.Calendar]; calendar != nil {
		basis.CalendarRevision = calendar.Revision
	}
	return tick{Tick: t, basis: basis}
}
