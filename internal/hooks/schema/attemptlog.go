package schema

import (
	"context"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A webhook's delivery log is pages, each a JSON list, with one line for each event of each call.
//
// A line has a weight: its size, but at least the share of LogBytes that one of LogCount lines may have. A page's key
// is the weight of all the lines before it. So one range delete keeps the log within both bounds, and nobody has to
// remember the size of each page. The keys count down, so that the newest page is the first.

const (
	// A page that has reached savedPageBytes is not written again. Each write of a page stays in etcd's history.
	savedPageBytes = 4 << 10
	maxPageBytes   = 64 << 10
	// The log has at least this many pages, so that little of it goes with the oldest.
	minPages = 8
	// One save takes at most maxSavedLogBytes, and is due at once at a quarter of that.
	maxSavedLogBytes = 384 << 10
	// No line is shorter than this.
	minLineBytes = 50
)

// A LogLine is what one call came to for one of its events. webhook.LogEntry describes the fields.
type LogLine struct {
	Number   int64      `json:"number"`
	ID       string     `json:"id"`
	Type     string     `json:"type"`
	Time     stamp.Time `json:"time"`
	Duration int64      `json:"duration"`
	Code     int        `json:"code,omitempty"`
	Excerpt  string     `json:"excerpt,omitempty"`
	CallID   string     `json:"call_id,omitempty"`
	Events   int        `json:"events,omitempty"`
	Replay   bool       `json:"replay,omitempty"`
}

// logBounds returns the least weight of a line, and the most of the whole log. The settings must have their defaults.
func (s *Settings) logBounds() (line, whole int64) {
	line = s.LogBytes / int64(s.LogCount)
	if line < minLineBytes {
		return line, s.LogBytes
	}
	return line, line * int64(s.LogCount)
}

type logPage struct {
	start int64
	lines []byte // each after a comma
}

func (p logPage) encode() []byte { return slices.Concat([]byte("["), p.lines[1:], []byte("]")) }

// A LogTail is the end of a delivery log: the pages that a leader has still to save, and the one that it may add to.
type LogTail struct {
	pages   []logPage
	end     int64 // the weight of all lines
	unsaved bool
	cleared bool // the stored pages are to be deleted

	// KeepsAll leaves it to the archiver to delete pages, once it has them.
	KeepsAll bool
}

// Append adds a line, unless the webhook keeps no log.
func (t *LogTail) Append(line *LogLine, s *Settings) {
	if s.NoLog {
		return
	}
	lineWeight, whole := s.logBounds()
	last := len(t.pages) - 1
	if last < 0 || t.end-t.pages[last].start >= whole/minPages || len(t.pages[last].lines) >= maxPageBytes {
		t.pages = append(t.pages, logPage{start: t.end})
		last++
	}
	page := &t.pages[last]
	size := len(page.lines)
	page.lines = lossless.AppendFlat(append(page.lines, ','), line)
	t.end += max(int64(len(page.lines)-size), lineWeight)
	t.pages = slices.DeleteFunc(t.pages, func(p logPage) bool { return p.start < t.oldest(s) })
	t.unsaved = true
	t.cleared = false
}

// mostUnarchived bounds a log that waits for the archiver, by its weight.
const mostUnarchived = 1 << 30

// oldest is the start of the first page that is to stay.
func (t *LogTail) oldest(s *Settings) int64 {
	_, whole := s.logBounds()
	if t.KeepsAll {
		whole = mostUnarchived
	}
	return t.end - whole
}

// Clear has the next save delete the log, if there is one.
func (t *LogTail) Clear() {
	if t.end > 0 {
		t.pages = nil
		t.unsaved = true
		t.cleared = true
	}
}

// Unsaved reports whether there is anything to save, and whether that is so much that it should not wait.
func (t *LogTail) Unsaved() (some, much bool) {
	size := 0
	for _, page := range t.pages {
		size += len(page.lines)
	}
	return t.unsaved, size >= maxSavedLogBytes/4 || len(t.pages) >= 2*minPages
}

// nextSave is how many pages the next save takes.
func (t *LogTail) nextSave() (pages int) {
	size := 0
	for pages < len(t.pages) && pages < 4*minPages && size < maxSavedLogBytes {
		size += len(t.pages[pages].lines)
		pages++
	}
	return pages
}

// Saved takes in that a save with this tail was applied.
func (t *LogTail) Saved() {
	saved := t.nextSave()
	t.unsaved = saved < len(t.pages)
	if !t.unsaved && saved > 0 && len(t.pages[saved-1].lines) < savedPageBytes {
		saved--
	}
	t.pages = slices.Delete(t.pages, 0, saved)
	if t.cleared {
		*t = LogTail{KeepsAll: t.KeepsAll}
	}
}

func (w Webhook) pageKey(start int64) string { return numbered(w.logDir(), math.MaxInt64-start) }

func (w Webhook) logSpan() kv.Span { return kv.Prefix(w.logDir()) }

// saveLog returns the operations that store a tail's pages, and delete those that are beyond the log's bounds.
func (w Webhook) saveLog(t *LogTail, s *Settings) (ops []kv.Op) {
	switch {
	case !t.unsaved:
		return nil
	case t.cleared:
		return []kv.Op{kv.DeleteSpan(w.logSpan())}
	}
	oldest := t.oldest(s)
	for _, page := range t.pages[:t.nextSave()] {
		if page.start >= oldest {
			ops = append(ops, kv.Op{Key: w.pageKey(page.start), Value: page.encode()})
		}
	}
	if oldest > 0 {
		ops = append(ops, w.deletePagesBefore(oldest))
	}
	return ops
}

func (w Webhook) deletePagesBefore(start int64) kv.Op {
	return kv.DeleteSpan(kv.Span{Key: w.pageKey(start - 1), End: w.logSpan().End})
}

// decodeTail takes the newest page of the log, if there is one.
func (w Webhook) decodeTail(e kv.Entry, s *Settings) LogTail {
	if !e.Exists() {
		return LogTail{}
	}
	down, err := strconv.ParseInt(e.Key[len(w.logDir()):], 10, 64)
	if err != nil {
		return LogTail{}
	}
	page := logPage{start: math.MaxInt64 - down}
	t := LogTail{end: page.start}
	lineWeight, _ := s.logBounds()
	lines, _, _ := kv.Decode[[]json.RawMessage](e) // a page that is damaged is written anew
	for _, line := range lines {
		page.lines = append(append(page.lines, ','), line...)
		t.end += max(int64(1+len(line)), lineWeight)
	}
	if len(lines) > 0 && len(page.lines) < savedPageBytes {
		t.pages = []logPage{page}
	}
	return t
}

// ScanLog yields the delivery log, newest first, as far back as the pages that were written after a revision. It leaves
// out a page that is damaged. An error ends it.
func (w Webhook) ScanLog(ctx context.Context, reader *kv.Reader, after int64) iter.Seq2[LogLine, error] {
	return func(yield func(LogLine, error) bool) {
		for page, err := range reader.Scan(ctx, w.logSpan()) {
			if err != nil {
				yield(LogLine{}, err)
			}
			if page.Modified <= after {
				return
			}
			lines, _, _ := kv.Decode[[]LogLine](page)
			for _, line := range slices.Backward(lines) {
				if !yield(line, nil) {
					return
				}
			}
		}
	}
}
