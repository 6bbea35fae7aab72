package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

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
}

func (h *head) Write(data []byte) (int, error) {
	h.kept = append(h.kept, data[:min(len(data), payload.MaxSize-len(h.kept))]...)
	h.total += int64(len(data))
	return len(data), nil
}

// setResult stores output as JSON if it is that, and otherwise as text. Of output that is too large it stores the start, and says so.
func (h *head) setResult(job *scheduler.Attempt) error {
	var remedy string
	if int64(len(h.kept)) == h.total {
		err := h.setWhole(job)
		if !errors.Is(err, store.ErrTooLarge) {
			return err
		}
		if strings.Contains(err.Error(), "--blobs") {
			remedy = " without an archive or --blobs"
		}
	}
	mark := fmt.Sprintf("\n[cut: the output has %d bytes, which is more than a result can have%s]", h.total, remedy)
	text := h.kept[:min(len(h.kept), payload.MaxOutput)]
	for {
		text = validPrefix(text[:len(text)*15/16]) // for the mark, and for escapes
		if err := scheduler.SetResult(job, string(text)+mark); !errors.Is(err, store.ErrTooLarge) {
			return err
		}
	}
}

func (h *head) setWhole(job *scheduler.Attempt) error {
	if len(bytes.TrimSpace(h.kept)) == 0 {
		return nil
	}
	text := validPrefix(h.kept)
	if len(text) < len(h.kept) {
		return scheduler.SetResult(job, fmt.Sprintf("%s\n[cut: the output has %d bytes, and is not UTF-8 from here]", text, h.total))
	}
	if json.Valid(text) && scheduler.SetResult(job, json.RawMessage(text)) == nil {
		return nil
	}
	return scheduler.SetResult(job, string(bytes.TrimRight(text, "\r\n")))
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
