package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A count of both places is exact if the archive has not moved on while it was made. Otherwise it is made again, for up to so long.
// After that it can be off by the jobs that left etcd during the count.
const recountFor = 200 * time.Millisecond

// recountDeletesFor takes its place for a count that the archiver has disturbed by carrying out deletes. That can be off by all of those.
const recountDeletesFor = 3 * time.Second

// CountWith counts the archive's jobs, and then has countLive count those in etcd that are not among them. countLive can be called
// more than once, and must then start afresh. An error of the archive's matches [history.ErrUnreadable].
func (e Engine) CountWith(ctx context.Context, query history.CountQuery, countLive func(*schema.Overlap) error) ([]history.Group, error) {
	query.Sort = history.Jobs
	for began := time.Now(); ; {
		archive, err := history.Find(ctx, e.DB)
		if err != nil {
			return nil, err
		}
		if archive == nil {
			return nil, countLive(nil)
		}
		c := count{Engine: e, archive: archive, query: query, patience: recountFor}
		if err := c.run(ctx, countLive); err != nil || c.isExact || time.Since(began) > c.patience {
			return slices.DeleteFunc(c.groups, func(g history.Group) bool { return g.Count <= 0 || g.State == history.Reopened }), err
		}
	}
}

// A count is one try.
type count struct {
	Engine
	archive *history.Archive
	query   history.CountQuery

	groups   []history.Group
	isExact  bool
	patience time.Duration
}

func (c *count) run(ctx context.Context, countLive func(*schema.Overlap) error) error {
	deleted, err := history.ReadDeletions(ctx, c.DB, history.Jobs, c.query.Queue)
	if err != nil {
		return err
	}
	counted, err := c.archive.Ask(ctx, history.Question{Count: &c.query})
	if err != nil {
		return err
	}
	c.groups = counted.Groups
	overlap := schema.Overlap{Extent: counted.Extent}
	if err := countLive(&overlap); err != nil {
		return err
	}
	after, err := history.ReadState(ctx, c.DB)
	if err != nil {
		return err
	}
	c.isExact = after.Position <= counted.Position

	doubtful := map[string][]history.Key{}
	for _, key := range slices.AppendSeq(overlap.Doubtful, maps.Keys(deleted)) {
		if key.ID == "" { // the whole queue
			c.groups = slices.DeleteFunc(c.groups, func(g history.Group) bool { return g.Queue == key.Queue })
		} else {
			doubtful[key.Queue] = append(doubtful[key.Queue], key)
		}
	}
	for queue, keys := range doubtful {
		for some := range slices.Chunk(keys, 200) {
			if err := c.uncount(ctx, queue, some, &counted); err != nil {
				return err
			}
		}
	}
	if !c.isExact && len(deleted) > 0 {
		c.patience = recountDeletesFor
	}
	return nil
}

// uncount takes out the rows of jobs that have changed, or been deleted.
func (c *count) uncount(ctx context.Context, queue string, keys []history.Key, counted *history.Answer) error {
	query := history.RecordQuery{Filter: c.query.Filter, Limit: 2 * len(keys)}
	query.Queue = queue
	query.IDs = nil
	for _, key := range keys {
		if len(c.query.IDs) == 0 || slices.Contains(c.query.IDs, key.ID) {
			query.IDs = append(query.IDs, key.ID)
			query.Incarnations = append(query.Incarnations, key.Incarnation)
		}
	}
	if query.IDs == nil {
		return nil
	}
	found, err := c.archive.Ask(ctx, history.Question{Records: &query})
	c.isExact = c.isExact && found.Written == counted.Written
	for _, r := range found.Records {
		i := slices.IndexFunc(c.groups, func(g history.Group) bool {
			return g.Queue == r.Queue && g.State == r.State && (!c.query.ByCause || g.Kind == r.Kind && g.Cause == r.Cause)
		})
		if i >= 0 && r.Revision <= counted.Position && slices.Contains(keys, r.Key) {
			c.groups[i].Count--
		}
	}
	return err
}
