package archiver

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// What one transaction takes, at most.
const (
	rowsPerWrite  = 2000
	bytesPerWrite = 8 << 20
)

// copyEntries copies some entries, which are all that there are up to a revision, and leaves the database at that position.
func (t *term) copyEntries(ctx context.Context, entries []entry, revision int64) error {
	for {
		n := firstWrite(entries)
		c := copying{term: t}
		if err := c.add(ctx, entries[:n]); err != nil {
			return err
		}
		entries = entries[n:]
		switch {
		case len(entries) == 0:
			c.Position = revision
		case t.recopies:
			c.Position = t.writer.Position // so that a crash has the next term copy again too
		default:
			c.Position = max(entries[0].Modified-1, t.writer.Position)
		}
		if err := t.writer.Write(ctx, &c.Changes); err != nil {
			return err
		}
		if err := cmp.Or(c.trimLogs(ctx), t.commit(ctx, c.taken)); err != nil || len(entries) == 0 {
			return err
		}
		if t.recopies {
			continue
		}
		if err := t.save(ctx, func(s *history.State) { s.Position = c.Position }); err != nil {
			return err
		}
	}
}

// firstWrite is how many of the entries share the first transaction. It splits no revision.
func firstWrite(entries []entry) int {
	bytes := 0
	for n, e := range entries {
		if (n >= rowsPerWrite || bytes >= bytesPerWrite) && e.Modified != entries[n-1].Modified {
			return n
		}
		bytes += len(e.Value)
		if e.job != nil {
			bytes += int(e.job.Size)
		}
	}
	return len(entries)
}

// A copying is one transaction that is being made.
type copying struct {
	*term
	tables.Changes

	newestPages map[string]kv.Entry // by webhook
	taken       []kv.Write          // delete the keys that were only for the archive
}

func (c *copying) add(ctx context.Context, entries []entry) error {
	unread := map[string][]*jobs.Job{}
	var queue jobs.Queue
	for i := range entries {
		e := &entries[i]
		if e.place != queue.Name {
			queue = jobs.NewQueue(c.DB.Root(), e.place)
		}
		switch {
		case e.what == aBatch:
			if err := c.addBatch(ctx, queue, e); err != nil {
				return err
			}
		case e.what == anEarlierRun:
			if row, j, corrupt := queue.RowOfEarlier(e.name, e.Entry); corrupt == nil {
				c.Records = append(c.Records, recordOfJob(row, &j))
			}
			c.taken = append(c.taken, kv.Write{Verb: "delete an earlier run", Ops: []kv.Op{kv.Delete(e.Key)}})
		case e.what == aPosition:
			c.addTicks(e)
		case e.what == aPage:
			c.addPage(e)
		case e.what == anAuditEntry:
			c.addAuditEntry(e)
		case !e.job.IsOver():
			c.Reopened = append(c.Reopened, tables.Ref{Sort: history.Jobs, Key: queue.ArchiveKey(e.job)})
		case e.job.Bare || e.job.Trimmed:
			c.Records = append(c.Records, recordOfJob(queue.BareRow(e.job, e.Value), e.job))
		default:
			unread[e.place] = append(unread[e.place], e.job)
		}
	}
	for name, some := range unread {
		rows, err := kv.RetryTransient(ctx, c.DB.Process().Log, func() ([]history.Record, error) {
			return jobs.NewQueue(c.DB.Root(), name).ReadRows(ctx, c.DB.Reader(), some)
		})
		if err != nil {
			return err
		}
		for i, row := range rows {
			if row.Revision != 0 {
				c.Records = append(c.Records, recordOfJob(row, some[i]))
			}
		}
	}
	return nil
}

func recordOfJob(row history.Record, j *jobs.Job) tables.Record {
	row.State = string(j.State)
	return tables.Record{
		Sort:     history.Jobs,
		Record:   row,
		Finished: j.Finished,
		Tenant:   j.Tenant,
		Schedule: j.Schedule,
		Batch:    j.Batch,
		IsRun:    j.Run != nil,
		Labels:   j.Labels,
		IsStub:   j.Trimmed,
	}
}

func recordOfBatch(row history.Record, b *jobs.Batch) tables.Record {
	row.State = string(b.State)
	return tables.Record{Sort: history.Batches, Record: row, Finished: b.Finished}
}

func (c *copying) addBatch(ctx context.Context, queue jobs.Queue, e *entry) error {
	b, corrupt := jobs.DecodeBatch(e.name, e.Entry)
	if corrupt != nil {
		return nil
	}
	if !b.State.Ended() {
		c.Reopened = append(c.Reopened, tables.Ref{Sort: history.Batches, Key: history.Key{Queue: e.place, ID: e.name, Incarnation: b.Incarnation}})
		return nil
	}
	row, err := kv.RetryTransient(ctx, c.DB.Process().Log, func() (history.Record, error) { return queue.ReadBatchRow(ctx, c.DB.Reader(), &b) })
	if row.Revision != 0 {
		c.Records = append(c.Records, recordOfBatch(row, &b))
	}
	return err
}

// maxSchedules bounds what a term remembers of its schedules. To forget only has some ticks written again.
const maxSchedules = 100_000

func (c *copying) addTicks(e *entry) {
	position, _, _ := jobs.DecodePosition(e.Entry) // a corrupt one has no ticks
	if len(c.ticks) >= maxSchedules {
		clear(c.ticks)
	}
	type start struct {
		first stamp.Time
		fate  jobs.Fate
	}
	added := map[start]bool{}
	latest := c.ticks[e.Key]
	isNew := !slices.ContainsFunc(position.Recent, func(s jobs.Stretch) bool { return s.First == latest })
	for _, s := range position.Recent {
		isNew = isNew || s.First == latest
		if key := (start{first: s.First, fate: s.Fate}); isNew && !added[key] {
			added[key] = true
			stretch := history.Ticks{Fate: string(s.Fate), First: s.First, Last: s.Last, Count: s.Count}
			c.Ticks = append(c.Ticks, tables.Ticks{Queue: e.place, Schedule: e.name, Incarnation: position.Incarnation, Ticks: stretch})
			c.ticks[e.Key] = s.First
		}
	}
}

func (c *copying) addPage(e *entry) {
	texts, _, _ := kv.Decode[[]json.RawMessage](e.Entry) // a corrupt page has no lines
	for _, text := range texts {
		line, _, corrupt := kv.Decode[hooks.LogLine](kv.Entry{Value: text, Created: e.Created})
		if corrupt != nil {
			continue
		}
		c.Calls = append(c.Calls, tables.Call{
			Call:     history.Call{Time: line.Time, Number: line.Number, Line: text},
			Webhook:  e.place,
			Revision: e.Modified,
			EventID:  line.ID,
			CallID:   line.CallID,
			Failed:   !(hooks.Attempt{Code: line.Code}).Succeeded(),
		})
	}
	if c.newestPages == nil {
		c.newestPages = map[string]kv.Entry{}
	}
	if newest, known := c.newestPages[e.place]; !known || e.Key < newest.Key { // their keys count down
		c.newestPages[e.place] = e.Entry
	}
}

// trimLogs deletes the pages of delivery logs that were kept only for the archive.
func (c *copying) trimLogs(ctx context.Context) error {
	if len(c.newestPages) == 0 {
		return nil
	}
	all, err := kv.RetryTransient(ctx, c.DB.Process().Log, func() ([]hooks.Hook, error) {
		return hooks.ReadHooks(ctx, c.DB.Reader(), c.DB.Root(), slices.Collect(maps.Keys(c.newestPages)))
	})
	var writes []kv.Write
	for _, h := range all {
		if trim, deletes := hooks.NewWebhook(c.DB.Root(), h.Name).TrimLog(&h, c.newestPages[h.Name]); deletes {
			writes = append(writes, trim)
		}
	}
	return cmp.Or(err, c.commit(ctx, writes))
}

func (c *copying) addAuditEntry(e *entry) {
	type timed struct {
		Time time.Time `json:"time"`
	}
	value, _, _ := kv.Decode[timed](e.Entry) // a corrupt one is old
	id := e.Key[len(c.DB.Root().Key(history.AuditDir)):]
	c.Audit = append(c.Audit, tables.AuditEntry{AuditEntry: history.AuditEntry{ID: id, Value: e.Value}, Time: stamp.Of(value.Time)})
}

// closeReopened gives back their states to the rows that were marked as reopened. After a restore their jobs may not be in etcd
// at all. The first round marks again those that are.
func (t *term) closeReopened(ctx context.Context) error {
	for _, sort := range []history.Sort{history.Jobs, history.Batches} {
		query := history.RecordQuery{Filter: history.Filter{Sort: sort, States: []string{history.Reopened}}, Detail: history.WithMany, Limit: rowsPerWrite}
		for {
			asking, cancel := context.WithTimeout(ctx, preparePatience)
			found, err := t.Tables.Ask(asking, history.Question{Archive: t.id, Records: &query})
			cancel()
			if err != nil {
				return err
			}
			if len(found.Records) == 0 {
				break
			}
			if err := t.writer.Write(ctx, &tables.Changes{Position: t.writer.Position, Records: t.asFinished(sort, found.Records)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// asFinished leaves one that is corrupt without a state.
func (t *term) asFinished(sort history.Sort, rows []history.Record) (records []tables.Record) {
	for _, row := range rows {
		queue := jobs.NewQueue(t.DB.Root(), row.Queue)
		if sort == history.Batches {
			b, _ := queue.BatchOfRow(&row)
			records = append(records, recordOfBatch(row, &b))
		} else {
			j, _ := queue.JobOfRow(&row)
			records = append(records, recordOfJob(row, &j.Job))
		}
	}
	return records
}

// deletionsPerWrite is how many deletions a round carries out. It takes those of whole places last, since they can need many rounds.
const deletionsPerWrite = 10_000

func (t *term) carryOut(ctx context.Context, deletions []history.Deletion) error {
	isWhole := func(d history.Deletion) bool { return d.ID == "" }
	singles := slices.DeleteFunc(slices.Clone(deletions), isWhole)
	wholes := slices.DeleteFunc(deletions, func(d history.Deletion) bool { return !isWhole(d) })
	for _, some := range [][]history.Deletion{singles, wholes} {
		if len(some) == 0 {
			continue
		}
		t.pending.changed.Raise() // in case some are left
		some = some[:min(len(some), deletionsPerWrite)]
		more, err := t.writer.Delete(ctx, some)
		if err != nil || more {
			return err
		}
		writes := make([]kv.Write, len(some))
		for i := range some {
			writes[i] = some[i].Done(t.DB.Root())
		}
		if err := t.commit(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}
