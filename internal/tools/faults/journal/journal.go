// Package journal records the history of a fault run, for the checker.
package journal

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// A Journal gathers the history.
type Journal struct {
	mu       sync.Mutex
	recorded check.History
	revision int64 // up to which it has etcd's changes
}

func (j *Journal) edit(change func(*check.History)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.recorded)
}

// Report records what a node said.
func (j *Journal) Report(r check.Report) {
	j.edit(func(h *check.History) { h.Reports = append(h.Reports, r) })
}

// SetArchive records what the archive has at the end.
func (j *Journal) SetArchive(jobs []check.Row, events []check.EventRow) {
	j.edit(func(h *check.History) {
		h.Rows = append([]check.Row{}, jobs...)
		h.EventRows = events
	})
}

// SetOrders records what has been committed to the outbox.
func (j *Journal) SetOrders(orders []check.Order) {
	j.edit(func(h *check.History) { h.Orders = append([]check.Order{}, orders...) })
}

// History is what has been recorded so far.
func (j *Journal) History() (h check.History) {
	j.edit(func(now *check.History) { h = *now })
	return h
}

// Revision is the last revision whose changes are recorded.
func (j *Journal) Revision() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.revision
}

// Follow records every change, until ctx ends. Compact etcd no further than [Journal.Revision].
func (j *Journal) Follow(ctx context.Context, client *clientv3.Client) error {
	var pace backoff.Loop
	for pace.Wait(ctx) {
		for reply := range client.Watch(clientv3.WithRequireLeader(ctx), "/", clientv3.WithPrefix(), clientv3.WithRev(j.Revision()+1)) {
			if reply.CompactRevision != 0 {
				return errors.New("history was compacted before it was recorded")
			}
			j.edit(func(h *check.History) {
				for _, e := range reply.Events {
					key, ours := strings.CutPrefix(string(e.Kv.GetKey()), check.Prefix)
					j.revision = e.Kv.GetModRevision()
					if !ours {
						continue
					}
					h.Changes = append(h.Changes, check.Change{
						Revision: j.revision,
						Key:      key,
						Value:    string(e.Kv.GetValue()),
						Created:  e.Kv.GetCreateRevision(),
						Lease:    e.Kv.GetLease(),
					})
				}
			})
		}
	}
	return nil
}

// catchUp returns a new revision, once the journal has it.
func (j *Journal) catchUp(ctx context.Context, client *clientv3.Client) (int64, error) {
	mark, err := cluster.Insist(ctx, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return client.Put(ctx, check.Prefix+"mark", "")
	})
	if err != nil {
		return 0, err
	}
	return cluster.Insist(ctx, func(context.Context) (int64, error) {
		if j.Revision() < mark.Header.GetRevision() {
			return 0, errors.New("the journal has fallen behind etcd")
		}
		return mark.Header.GetRevision(), nil
	})
}

// CatchUp returns once the journal has all that has happened.
func (j *Journal) CatchUp(ctx context.Context, client *clientv3.Client) error {
	_, err := j.catchUp(ctx, client)
	return err
}

// AwaitWork notes that the faults and the load have ended. It then waits until all work is finished, or until the
// deadline: the checker reports what is left.
func (j *Journal) AwaitWork(ctx context.Context, client *clientv3.Client, deadline time.Time) error {
	calm, err := j.catchUp(ctx, client)
	if err != nil {
		return err
	}
	j.edit(func(h *check.History) { h.Calm = calm })
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		judging := time.Now()
		if len(check.Judge(j.History()).Unfinished) == 0 || !backoff.Sleep(ctx, 250*time.Millisecond+4*time.Since(judging)) {
			return nil
		}
	}
}

// Judge returns the checker's verdict, in which work that is still unfinished is a violation too.
func (j *Journal) Judge() check.Verdict {
	verdict := check.Judge(j.History())
	for _, stuck := range verdict.Unfinished {
		verdict.Violations = append(verdict.Violations, "stuck: "+stuck)
	}
	return verdict
}

// Save writes the history to dir, with the flags that repeat the run.
func (j *Journal) Save(dir, flags string) error {
	h := j.History()
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "seed"), []byte(flags+"\n"), 0o600),
		saveLines(dir, "changes.jsonl", h.Changes),
		saveLines(dir, "rows.jsonl", h.Rows),
		saveLines(dir, "orders.jsonl", h.Orders),
		saveLines(dir, "reports.jsonl", h.Reports),
		saveLines(dir, "arrivals.jsonl", h.Arrivals))
}

func saveLines[T any](dir, name string, values []T) error {
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for value := range slices.Values(values) {
		_ = json.NewEncoder(out).Encode(value) // Flush reports it
	}
	return errors.Join(out.Flush(), file.Close())
}

// JudgeSafety returns the violations in a history that has been cut off, whose work need not be finished.
func (j *Journal) JudgeSafety() []string { return check.Judge(j.History()).Violations }

// A Mark is a moment of the history.
type Mark struct {
	revision          int64
	reports, arrivals int
}

// MarkAt is the present moment, at which etcd is at a revision.
func (j *Journal) MarkAt(revision int64) Mark {
	h := j.History()
	return Mark{revision: revision, reports: len(h.Reports), arrivals: len(h.Arrivals)}
}

// Rewind forgets all that followed a mark, and has [Journal.Follow] go on after the revision of a restore.
func (j *Journal) Rewind(m Mark, restored int64) {
	j.edit(func(h *check.History) {
		if first := slices.IndexFunc(h.Changes, func(c check.Change) bool { return c.Revision > m.revision }); first >= 0 {
			h.TakenBack = h.Changes[first:]
			h.Changes = slices.Clip(h.Changes[:first])
		}
		h.Reports = h.Reports[:m.reports]
		h.Arrivals = h.Arrivals[:m.arrivals]
		h.Backup = m.revision
		h.Restored = restored
		j.revision = restored
	})
}
