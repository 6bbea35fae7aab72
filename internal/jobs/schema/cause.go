package schema

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tenure/tenure/internal/kv"
)

// A Cause is an error's [Headline] without what differs from job to job, so that the jobs of one outage share it.
type Cause string

// NoCause is that of a job whose errors are not stored.
const NoCause Cause = "(no error is stored)"

const (
	maxCause = 200
	elided   = "…"
)

// codeWords are those after which a short number says what went wrong, and so stays.
var codeWords = []string{"status", "code", "http", "answered", "returned", "error", "errno", "sqlstate"}

// These find the exception in what a script prints as it dies. Python puts it after the frames, and Node.js between the source and the frames.
var (
	pythonException = regexp.MustCompile(`(?m)^ +File ".*", line \d+.*\n(?: .*\n)*([A-Za-z_][\w.]*(?::.*)?)\r?$`)
	nodeException   = regexp.MustCompile(`(?m)^ *\^+\r?\n\s*(\w.*)\n(?:.*\n)*? +at `)
)

// Headline is the line of an error that says what went wrong: the first, unless the error is a script's traceback.
func Headline(text string) string {
	first, _, hasMore := strings.Cut(strings.TrimSpace(text), "\n")
	if !hasMore {
		return first
	}
	for _, exception := range []*regexp.Regexp{pythonException, nodeException} {
		if found := exception.FindAllStringSubmatch(text, -1); found != nil {
			return strings.TrimSpace(found[len(found)-1][1])
		}
	}
	return strings.TrimSpace(first)
}

// CauseOf elides what is in double quotes, and each word that has a digit. It leaves a cause as it is.
func CauseOf(text string) Cause {
	parts := strings.Split(Headline(text), `"`)
	for i := 1; i < len(parts)-1; i += 2 {
		parts[i] = elided
	}
	words := strings.Fields(strings.Join(parts, `"`))
	previous := ""
	for i, word := range words {
		bare := strings.TrimFunc(word, unicode.IsPunct)
		isCode := len(bare) <= 5 && slices.Contains(codeWords, previous)
		if strings.ContainsFunc(bare, unicode.IsDigit) && !isCode {
			words[i] = strings.Replace(word, bare, elided, 1)
		}
		previous = strings.ToLower(bare)
	}
	if len(words) == 0 {
		return NoCause
	}
	return Cause(strings.TrimSpace(fmt.Sprintf("%.*s", maxCause, strings.Join(words, " "))))
}

// ReadCauses returns the cause of each job's last error.
func (q Queue) ReadCauses(ctx context.Context, reader *kv.Reader, ids []string) ([]Cause, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = q.partKey(id, errorsPart)
	}
	found, _, err := reader.GetAll(ctx, keys...)
	causes := make([]Cause, len(found))
	for i, e := range found {
		causes[i] = causeIn(e)
	}
	return causes, err
}

// causeIn reads the key of a job's errors.
func causeIn(e kv.Entry) Cause {
	all, _, _ := kv.Decode[[]AttemptError](e)
	if len(all) == 0 {
		return NoCause
	}
	return CauseOf(all[len(all)-1].Text)
}
