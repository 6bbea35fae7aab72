package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// maxErrorText leaves room within the library's limit on an error for what is said before it.
const maxErrorText = 4 << 10

// A head keeps the start of what is written to it, and counts the rest.
type head struct {
	kept  []byte
	total int64
	limit int // on a result
}

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), payload.MaxSize-len(h.kept))]...)
	h.total += int64(len(data))
	return len(data), nil
}

// setResult stores output as JSON if it is that, and otherwise as text, which is cut to fit and then says so.
func (h *head) setResult(job *scheduler.Attempt) error {
	h.limit = payload.MaxSize
	const longestEscape = 6
	if len(h.kept)*longestEscape > payload.MaxOutput && kv.Reveal(*job).Committer.CheckSize("", payload.MaxSize, payload.MaxOutput) != nil {
		h.limit = payload.MaxOutput
		h.kept = h.kept[:min(len(h.kept), h.limit)]
	}
	whole := int64(len(h.kept)) == h.total
	if whole && len(bytes.TrimSpace(h.kept)) == 0 {
		return nil
	}
	if whole && utf8.Valid(h.kept) && json.Valid(h.kept) && scheduler.SetResult(job, json.RawMessage(h.kept)) == nil {
		return nil
	}
	text := validPrefix(h.kept)
	mark := ""
	switch invalid := len(h.kept) - len(text); {
	case invalid >= utf8.UTFMax, invalid > 0 && whole:
		mark = fmt.Sprintf("\n[cut: the output has %d bytes, and is not UTF-8 from here]", h.total)
	case !whole:
		mark = h.tooLong()
	default:
		text = bytes.TrimRight(text, "\r\n")
	}
	for {
		err := scheduler.SetResult(job, string(text)+mark)
		if !errors.Is(err, store.ErrTooLarge) {
			return err
		}
		text = validPrefix(text[:len(text)*15/16]) // escapes have made it longer
		mark = h.tooLong()
	}
}

func (h *head) tooLong() string {
	return fmt.Sprintf("\n[cut: the output has %d bytes, and a result at most %d]", h.total, h.limit)
}

func validPrefix(data []byte) []byte {
	for i := 0; i < len(data); {
		c, size := utf8.DecodeRune(data[i:])
		if c == utf8.RuneError && size == 1 {
			return data[:i]
		}
		i += size
	}
	return data
}

// A tail keeps the end of what is written to it.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	if extra := len(t.kept) - maxErrorText; extra > 0 {
		t.kept = slices.Delete(t.kept, 0, extra)
		t.cut = true
	}
	return len(data), nil
}

func (t *tail) String() string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.kept), "\uFFFD"))
	if t.cut {
		return "…" + text
	}
	return text
}
