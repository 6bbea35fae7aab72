package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
)

const (
	maxLinesFile = 256 << 20
	maxLine      = 512 << 10 // the library's limit on arguments and on payloads
)

// An item is the id and the JSON of one job or event.
type item struct {
	id   string
	data []byte
}

// readItems checks every line before anything is stored, and returns their numbers.
func readItems(path, id string) (items []item, numbers []int, err error) {
	text, err := readText(path, maxLinesFile)
	for n, line := range lines(text) {
		if len(line) > maxLine {
			return nil, nil, fmt.Errorf("%s:%d: the line is too large: %d bytes, and the limit is %d", path, n, len(line), maxLine)
		}
		if err := checkJSON(line); err != nil {
			return nil, nil, fmt.Errorf("%s:%d: %w (each line must be one JSON value)", path, n, err)
		}
		it := item{data: []byte(line)}
		if id != "" {
			it.id = id + "-" + number(len(items)+1)
		}
		items, numbers = append(items, it), append(numbers, n)
	}
	if id != "" && err == nil {
		err = check.Name("--id with the number of the last line", id+"-"+number(len(items)))
	}
	return items, numbers, err
}

// submit stores one item or, if there is a path, one for each of its lines in order.
func (a *app) submit(ctx context.Context, path string, one item, put func([]item) ([]wire.Receipt, error)) (err error) {
	items, numbers := []item{one}, []int(nil)
	if path != "" {
		if items, numbers, err = readItems(path, one.id); err != nil {
			return err
		}
	}
	if err := a.connect(ctx); err != nil {
		return err
	}
	if path == "" {
		receipts, err := put(items)
		if r := receipts[0]; errors.Is(err, store.ErrUnknown) {
			return fmt.Errorf("%w\nit is safe to try again with --id %q", err, r.ID)
		} else if err == nil {
			return show(a.printer, r, "%s: %s", r.ID, r.Outcome)
		}
		return err
	}

	all, outcomes, bar := []wire.Receipt{}, map[string]int{}, progress(len(items))
	for chunk := range slices.Chunk(items, 1000) {
		receipts, err := put(chunk)
		for _, r := range receipts {
			outcomes[r.Outcome]++
		}
		if err != nil {
			_ = bar.Clear()
			return partway(path, numbers, outcomes, err)
		}
		all, _ = append(all, receipts...), bar.Add(len(chunk))
	}
	return show(a.printer, all, "%s stored, %s duplicate", number(outcomes[store.Stored.String()]), number(outcomes[store.Duplicate.String()]))
}

func partway(path string, numbers []int, outcomes map[string]int, err error) error {
	done, unknown := outcomes[store.Stored.String()]+outcomes[store.Duplicate.String()], outcomes[store.Unknown.String()]
	where := fmt.Sprintf("%s:%d: the %d before this line are stored", path, numbers[min(done, len(numbers)-1)], done)
	if unknown > 0 {
		where += fmt.Sprintf(", the next %d may be", unknown)
	}
	return fmt.Errorf("%w\n%s, and the rest are not", err, where)
}

func progress(total int) *progressbar.ProgressBar {
	to := io.Discard
	if term.IsTerminal(int(os.Stderr.Fd())) {
		to = os.Stderr
	}
	return progressbar.NewOptions(max(total, 1), progressbar.OptionSetWriter(to), progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionClearOnFinish())
}
