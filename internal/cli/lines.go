package cli

import (
	"errors"
	"fmt"
	"iter"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/store"
)

const (
	maxLinesFile = 256 << 20
	maxChunk     = 16 << 20
	maxLine      = payload.MaxSize
)

// fromLines is the flag of a command that can store many jobs or events.
type fromLines struct {
	Lines string `json:"lines" doc:"a file of JSON Lines, or - for standard input, with the arguments of one job or the payload of one event on each line; an --id then gets -1, -2 and so on"`
}

// An item is the id and the JSON of one job or event.
type item struct {
	id   string
	data []byte
}

// A submission is what "jobs enqueue" or "events publish" is to store.
type submission struct {
	one      item   // or, with a path, only the start of each id
	path     string // of a file with an item on each line
	maxDepth int    // of a line's JSON
	merges   bool   // the jobs are unique or debounced, so an id is not needed to try again
	put      func([]item) ([]api.Receipt, error)
}

// checkLines checks every line before anything is stored, and returns how many there are.
// It keeps nothing of them, so that a file costs no more than its text.
func (s submission) checkLines(text string) (count int, err error) {
	for n, line := range textfile.Lines(text) {
		if len(line) > maxLine {
			return 0, fmt.Errorf("%s:%d: the line is too large: %d bytes, and the limit is %d", s.path, n, len(line), maxLine)
		}
		if err := check.Depth("the line", []byte(line), s.maxDepth); err != nil {
			return 0, fmt.Errorf("%s:%d: %w", s.path, n, err)
		}
		if err := textfile.CheckJSON(line); err != nil {
			return 0, fmt.Errorf("%s:%d: %w (each line must be one JSON value)", s.path, n, err)
		}
		count++
	}
	if s.one.id != "" {
		err = check.Name("--id with the number of the last line", s.one.id+"-"+number(count))
	}
	return count, err
}

// chunks yields the items of a file, a thousand at a time, with the number of each one's line.
func (s submission) chunks(text string) iter.Seq2[[]item, []int] {
	return func(yield func([]item, []int) bool) {
		var items []item
		var numbers []int
		count := 0
		size := 0
		for n, line := range textfile.Lines(text) {
			count++
			it := item{data: []byte(line)}
			if s.one.id != "" {
				it.id = s.one.id + "-" + number(count)
			}
			items = append(items, it)
			numbers = append(numbers, n)
			size += len(line)
			if len(items) < 1000 && size < maxChunk {
				continue
			}
			if !yield(items, numbers) {
				return
			}
			items = nil
			numbers = nil
			size = 0
		}
		if len(items) > 0 {
			yield(items, numbers)
		}
	}
}

func (a *app) submit(s submission) error {
	if s.path != "" {
		return a.submitLines(s)
	}
	receipts, err := s.put([]item{s.one})
	r := api.Receipt{ID: s.one.id}
	if len(receipts) > 0 {
		r = receipts[0]
	}
	switch {
	case errors.Is(err, store.ErrUnknown) && s.merges:
		return fmt.Errorf("%w\nit is safe to try again", err)
	case errors.Is(err, store.ErrUnknown) && r.ID != "":
		return fmt.Errorf("%w\nit is safe to try again with --id %q", err, r.ID)
	case err != nil:
		return err
	}
	return a.printReceipt(r)
}

func (a *app) printReceipt(r api.Receipt) error {
	if r.Queue != "" {
		return say(a.printer, r, "%s: %s, in its kind's queue %s", r.ID, r.Outcome, r.Queue)
	}
	return say(a.printer, r, "%s: %s", r.ID, r.Outcome)
}

func (a *app) submitLines(s submission) error {
	text, err := textfile.Read(s.path, maxLinesFile)
	if err != nil {
		return err
	}
	count, err := s.checkLines(text)
	if err != nil {
		return err
	}
	all := []api.Receipt{}
	outcomes := map[string]int{}
	bar := newBar(terminal(), max(count, 1))
	done := 0
	for items, numbers := range s.chunks(text) {
		receipts, err := s.put(items)
		for _, r := range receipts {
			outcomes[r.Outcome]++
		}
		if errors.Is(err, store.ErrUnknown) && len(receipts) == 0 {
			outcomes[store.Unknown.String()] = len(items) // the server's answer was lost
		}
		if err != nil {
			_ = bar.Clear()
			return partway(s.path, numbers, done, outcomes, err)
		}
		if a.json {
			all = append(all, receipts...)
		}
		done += len(items)
		_ = bar.Add(len(items))
	}
	format := "%s stored, %s duplicate"
	if replaced := outcomes[store.Replaced.String()]; replaced > 0 {
		format += ", " + number(replaced) + " replaced"
	}
	return say(a.printer, all, format, number(outcomes[store.Stored.String()]), number(outcomes[store.Duplicate.String()]))
}

// partway says how far a file got. numbers is the lines of the chunk that failed, and earlier
// how many items came before that.
func partway(path string, numbers []int, earlier int, outcomes map[string]int, err error) error {
	done := outcomes[store.Stored.String()] + outcomes[store.Duplicate.String()] + outcomes[store.Replaced.String()]
	unknown := outcomes[store.Unknown.String()]
	where := fmt.Sprintf("%s:%d: the %d before this line are stored", path, numbers[min(done-earlier, len(numbers)-1)], done)
	if unknown > 0 {
		where += fmt.Sprintf(", the next %d may be", unknown)
	}
	return fmt.Errorf("%w\n%s, and the rest are not", err, where)
}
