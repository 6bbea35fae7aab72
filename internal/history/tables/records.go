package tables

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// idsAtOnce is how many ids a statement names.
const idsAtOnce = 100

func tableOf(sort history.Sort) string { return "tenure_" + string(sort) }

// A head is what must be known of a job's or a batch's row to delete it.
type head struct {
	Ref
	revision int64
	finished stamp.Time
	state    string
	size     int64
	labels   string // one a line, as "name=value" with both escaped
	blobs    string // see [blobsColumn]
}

// heads reads the rows that match.
func (t *tx) heads(sort history.Sort, from string, values params) (heads []head) {
	h := head{Ref: Ref{Sort: sort}}
	places := params{nameIn(&h.Queue), nameIn(&h.ID), &h.Incarnation, &h.revision, &h.finished, &h.state, &h.size, &h.labels, &h.blobs}
	t.query("SELECT queue, id, incarnation, revision, finished, state, size, labels, blobs"+from, values, places, func() bool {
		heads = append(heads, h)
		return true
	})
	return heads
}

// headsOf reads those of the rows that exist.
func (t *tx) headsOf(refs []Ref) (heads []head) {
	type place struct {
		sort  history.Sort
		queue string
	}
	wanted := make(map[Ref]bool, len(refs))
	ids := map[place][]string{}
	for _, r := range refs {
		wanted[r] = true
		at := place{sort: r.Sort, queue: r.Queue}
		ids[at] = append(ids[at], r.ID)
	}
	for at, all := range ids {
		for some := range slices.Chunk(all, idsAtOnce) {
			s := t.selectByIDs(at.sort, at.queue, some)
			for _, h := range t.heads(at.sort, s.from, s.values) {
				if wanted[h.Ref] {
					delete(wanted, h.Ref)
					heads = append(heads, h)
				}
			}
		}
	}
	return heads
}

// changeEach runs a statement on the row of each head.
func (t *tx) changeEach(heads []head, statement func(table string) string) {
	rows := map[history.Sort][]params{}
	for _, h := range heads {
		rows[h.Sort] = append(rows[h.Sort], params{kv.Escape(h.Queue), kv.Escape(h.ID), h.Incarnation})
	}
	for sort := range rows {
		t.repeat(t.dialect.changing(statement(tableOf(sort)), tableOf(sort), "queue", "id"), rows[sort])
	}
}

func (t *tx) deleteRecords(heads []head, tallies tallies) {
	var labels []params
	for _, h := range heads {
		tallies.add(Subject{Sort: h.Sort, Place: h.Queue, State: h.state}, -1, h.size)
		t.countNames(h.blobs, -1, tallies)
		for pair := range strings.FieldsSeq(h.labels) {
			name, value, _ := strings.Cut(pair, "=")
			labels = append(labels, params{value, name, kv.Escape(h.Queue), kv.Escape(h.ID), h.Incarnation})
		}
	}
	t.changeEach(heads, func(table string) string { return "DELETE FROM " + table })
	t.repeat(t.dialect.changing("DELETE FROM tenure_job_labels", "tenure_job_labels", "value", "name", "queue", "id"), labels)
}

func (t *tx) reopen(refs []Ref, tallies tallies) {
	heads := slices.DeleteFunc(t.headsOf(refs), func(h head) bool { return h.state == history.Reopened })
	for _, h := range heads {
		tallies.add(Subject{Sort: h.Sort, Place: h.Queue, State: h.state}, -1, h.size)
		tallies.add(Subject{Sort: h.Sort, Place: h.Queue, State: history.Reopened}, 1, h.size)
	}
	t.changeEach(heads, func(table string) string { return "UPDATE " + table + " SET state = '" + history.Reopened + "'" })
}

var recordColumns = strings.Fields("queue id incarnation position revision finished state kind tenant schedule batch is_run size words cause labels blobs value parts many")

// putRecords replaces the rows that are there.
func (t *tx) putRecords(records []Record, tallies tallies) {
	refs := make([]Ref, len(records))
	stubs := map[Ref]bool{}
	for i := range records {
		refs[i] = Ref{Sort: records[i].Sort, Key: records[i].Key}
		if records[i].IsStub {
			stubs[refs[i]] = true
		}
	}
	kept := map[Ref]bool{}
	replaced := slices.DeleteFunc(t.headsOf(refs), func(h head) bool {
		kept[h.Ref] = stubs[h.Ref]
		return kept[h.Ref]
	})
	t.deleteRecords(replaced, tallies)
	counted := map[Ref]stamp.Time{} // by the charts
	for _, h := range replaced {
		counted[h.Ref] = h.finished
	}

	rows := map[history.Sort][]params{}
	var labels []params
	outcomes := outcomes{}
	for i := range records {
		if kept[refs[i]] {
			continue
		}
		r := &records[i]
		queue := kv.Escape(r.Queue)
		id := kv.Escape(r.ID)
		var pairs []string
		for _, pair := range r.Labels {
			name, value := cutLabel(pair)
			pairs = append(pairs, name+"="+value)
			labels = append(labels, params{value, name, queue, id, r.Incarnation, int64(r.Position)})
		}
		size := int64(rowBytes + len(r.Value) + len(r.Parts) + len(r.Many) + labelBytes*len(r.Labels))
		words := asText(strings.ToLower(r.Kind + "\n" + r.Tenant + "\n" + r.Schedule + "\n" + r.Batch))
		blobs := blobsColumn(r.Value, r.Parts, r.Many)
		t.countNames(blobs, 1, tallies)
		rows[r.Sort] = append(rows[r.Sort], params{
			queue, id, r.Incarnation, int64(r.Position), r.Revision, int64(r.Finished),
			r.State, kv.Escape(r.Kind), kv.Escape(r.Tenant), kv.Escape(r.Schedule), kv.Escape(r.Batch), asNumber(r.IsRun),
			size, words, asText(r.Cause), strings.Join(pairs, "\n"), blobs, r.Value, r.Parts, r.Many,
		})
		tallies.add(Subject{Sort: r.Sort, Place: r.Queue, State: r.State}, 1, size)
		if r.Sort == history.Jobs && counted[refs[i]] != r.Finished {
			outcomes.add(r.State, r.Finished)
		}
	}
	for sort := range rows {
		t.repeat(inserting(tableOf(sort), recordColumns...), rows[sort])
	}
	t.repeat(inserting("tenure_job_labels", "value", "name", "queue", "id", "incarnation", "position"), labels)
	t.addOutcomes(outcomes)
}

// A selection is the FROM and the WHERE of the records that match a filter. The records are r.
type selection struct {
	from string
	where
	// ordered is the table whose index has the order of a list.
	ordered string
}

// selectByIDs looks each id up by itself. Given a list of them, PostgreSQL can prefer to read all of a queue that it takes for small.
func (t *tx) selectByIDs(sort history.Sort, queue string, ids []string) (s selection) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		s.values = append(s.values, kv.Escape(id))
	}
	s.from = " FROM (VALUES (?)" + strings.Repeat(", (?)", len(s.values)-1) + ") wanted"
	s.from += fmt.Sprintf(t.dialect.lookUp, tableOf(sort), "r", "r.queue = ? AND r.id = wanted.column1")
	s.values = append(s.values, kv.Escape(queue))
	s.ordered = "r"
	return s
}

// selectRecords repeats the conditions of the partial indexes word for word, since SQLite uses those only then.
func (t *tx) selectRecords(f *history.Filter) selection {
	s := selection{from: " FROM " + tableOf(f.Sort) + " r", ordered: "r"}
	hasLabels := len(f.Labels) > 0 || f.Labelled != ""
	if len(f.IDs) > 0 && f.Queue != "" && !hasLabels {
		s = t.selectByIDs(f.Sort, f.Queue, f.IDs)
	} else {
		s.addAmong("r.id", f.IDs)
	}
	if hasLabels {
		s.from = " FROM tenure_job_labels l" + fmt.Sprintf(t.dialect.lookUp, tableOf(f.Sort), "r", "r.queue = l.queue AND r.id = l.id AND r.incarnation = l.incarnation")
		s.ordered = "l"
		s.addName("l.value = ?", f.Labelled)
	}
	for i, pair := range t.rarestFirst("tenure_job_labels", f.Labels) {
		name, value := cutLabel(pair)
		if i == 0 {
			s.add("l.value = ? AND l.name = ?", value, name)
		} else {
			s.add("EXISTS (SELECT 1 FROM tenure_job_labels o WHERE o.value = ? AND o.name = ? AND o.queue = l.queue AND o.id = l.id AND o.incarnation = l.incarnation)", value, name)
		}
	}
	if f.Queue == "" && s.ordered == "r" {
		s.add("r.queue IN (SELECT place FROM tenure_tallies WHERE sort = ?)", string(f.Sort)) // each index starts with the queue
	}
	s.addName(s.ordered+".queue = ?", f.Queue)
	if len(f.Incarnations) > 0 {
		s.add("r.incarnation + 0 IN " + marks(len(f.Incarnations))) // the sum keeps SQLite from trying each with each id
		for _, incarnation := range f.Incarnations {
			s.values = append(s.values, incarnation)
		}
	}
	if f.Latest {
		s.add("NOT EXISTS (SELECT 1 FROM " + tableOf(f.Sort) + " later WHERE later.queue = r.queue AND later.id = r.id AND later.incarnation > r.incarnation)")
	}
	s.addAmong("r.state", f.States)
	if len(f.States) > 0 && !slices.Contains(f.States, succeeded) {
		s.add("r.state <> 'succeeded'")
	}
	s.addName("r.kind = ?", f.Kind)
	s.addName("r.tenant <> '' AND r.tenant = ?", f.Tenant)
	s.addName("r.schedule <> '' AND r.schedule = ?", f.Schedule)
	s.addName("r.batch <> '' AND r.batch = ?", f.Batch)
	s.addNumber("r.is_run = ?", asNumber(f.OnlyRuns))
	s.addNumber("r.finished >= ?", int64(f.Since))
	s.addNumber("r.finished <= ?", int64(f.Until))
	s.addNumber("r.incarnation + 0 >= ?", f.MinIncarnation)
	s.addNumber("r.incarnation + 0 <= ?", f.MaxIncarnation)
	s.addNumber("r.revision > ?", f.WrittenAfter)
	if f.Cause != "" {
		s.add("r.cause IN (?, ?)", asText(f.Cause), cmp.Or(f.KeyedCause, asText(f.Cause)))
	}
	if f.Search != "" {
		s.add(t.dialect.contains+"(r.words, ?) > 0", asText(f.Search))
	}
	return s
}

// rarestFirst puts first the label from which a search had best start.
func (t *tx) rarestFirst(table string, labels []string) []string {
	if len(labels) < 2 {
		return labels
	}
	counts := map[string]int{}
	for _, pair := range labels {
		name, value := cutLabel(pair)
		var count int
		t.queryOne("SELECT count(*) FROM (SELECT 1 FROM "+table+" WHERE value = ? AND name = ? LIMIT 10000) some_rows", params{value, name}, &count)
		counts[pair] = count
	}
	return slices.SortedFunc(slices.Values(labels), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
}

// bound adds a comparison with a place in a list, unless that is zero.
func (s *selection) bound(order history.Order, comparison string, p history.Place) {
	switch {
	case p.ID == "":
	case order == history.ByID:
		s.add(s.own("(t.id, t.incarnation) ")+comparison+" (?, ?)", kv.Escape(p.ID), p.Incarnation)
	default:
		s.add("(?, ?, ?) "+comparison+s.own(" (t.incarnation, t.position, t.id)"), p.Incarnation, int64(p.Position), kv.Escape(p.ID))
	}
}

// own writes the columns of t as those of the table that has the order.
func (s *selection) own(columns string) string {
	return strings.ReplaceAll(columns, "t.", s.ordered+".")
}

func (t *tx) records(q *history.RecordQuery) (records []history.Record, more bool) {
	s := t.selectRecords(&q.Filter)
	s.bound(q.Order, ">", q.After)
	s.bound(q.Order, "<=", q.UpTo)
	order := " ORDER BY t.id, t.incarnation"
	if q.Order == history.NewestFirst && len(q.IDs) == 0 && s.ordered == "r" {
		s.add("r.size > 0") // see the first migration
	}
	if q.Order == history.NewestFirst {
		order = " ORDER BY t.incarnation DESC, t.position DESC, t.id DESC"
	}

	var r history.Record
	columns := "SELECT r.queue, r.id, r.incarnation, r.position, r.revision, r.state, r.kind, r.cause, r.value"
	places := params{nameIn(&r.Queue), nameIn(&r.ID), &r.Incarnation, &r.Position, &r.Revision, &r.State, nameIn(&r.Kind), &r.Cause, &r.Value}
	if q.Detail >= history.WithParts {
		columns += ", r.parts"
		places = append(places, &r.Parts)
	}
	if q.Detail >= history.WithMany {
		columns += ", r.many"
		places = append(places, &r.Many)
	}
	return page(t, columns+s.from+s.String()+s.own(order), s.values, q.Limit, places, func() (history.Record, int) {
		return r, len(r.Value) + len(r.Parts) + len(r.Many)
	})
}

// maxCauses is how many groups a count by cause has, the largest first.
const maxCauses = 1000

func (t *tx) count(q *history.CountQuery) (groups []history.Group) {
	rest := q.Filter
	rest.Sort = ""
	rest.Queue = ""
	rest.States = nil
	if !q.ByCause && reflect.DeepEqual(rest, history.Filter{}) {
		var w where
		w.addName("sort = ?", string(q.Sort))
		w.addName("place = ?", q.Queue)
		w.addAmong("state", q.States)
		for s, tally := range t.tallies(w) {
			groups = append(groups, history.Group{Queue: s.Place, State: s.State, Count: int(tally.Count)})
		}
		return groups
	}

	s := t.selectRecords(&q.Filter)
	var g history.Group
	keep := func() bool {
		groups = append(groups, g)
		return true
	}
	places := params{nameIn(&g.Queue), &g.State, &g.Count}
	if !q.ByCause {
		t.query("SELECT r.queue, r.state, count(*)"+s.from+s.String()+" GROUP BY r.queue, r.state", s.values, places, keep)
		return groups
	}
	t.query("SELECT r.queue, r.state, count(*), r.kind, r.cause, min(r.finished), max(r.finished)"+s.from+s.String()+
		" GROUP BY r.queue, r.state, r.kind, r.cause ORDER BY count(*) DESC LIMIT "+strconv.Itoa(maxCauses),
		s.values, append(places, nameIn(&g.Kind), &g.Cause, &g.First, &g.Last), keep)
	for i, g := range groups {
		last := q.Filter
		last.Kind = g.Kind
		last.Cause = g.Cause
		last.KeyedCause = ""
		last.Since = g.Last
		last.Until = g.Last
		s := t.selectRecords(&last)
		t.queryOne("SELECT r.id"+s.from+s.String(), s.values, nameIn(&groups[i].LastJob))
	}
	return groups
}
