// Package textfile reads the files that people give to the command, however they were saved.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadBytes reads a file of at most limit bytes, or standard input for "-".
func ReadBytes(path string, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("%s is too large: the limit is %d bytes", path, limit)
	from := os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	if info, err := from.Stat(); err == nil && info.Size() > limit { // a pipe has no size
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(from, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = tooLarge
	}
	return data, err
}

// Read reads a file of at most limit bytes as text.
func Read(path string, limit int64) (string, error) {
	data, err := ReadBytes(path, limit)
	if err != nil {
		return "", err
	}
	return Decode(path, data)
}

// Decode reads UTF-8, or UTF-16 with its byte order mark.
func Decode(path string, data []byte) (string, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return "", fmt.Errorf("%s:%d: this is not UTF-8 or UTF-16 text: save the file as UTF-8", path, 1+bytes.Count(text, []byte("\n")))
	}
	return string(text), nil
}

// UnixLines ends every line with a line feed alone.
func UnixLines(text string) string {
	if !strings.Contains(text, "\r") {
		return text // which spares a copy
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

// Lines yields those that are not blank, trimmed, with their numbers. A mark can
// start any of them, where files were joined.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(UnixLines(text)) {
			number++
			line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
			if line != "" && !yield(number, line) {
				return
			}
		}
	}
}

// ReadSecret reads a file that holds one line.
func ReadSecret(path string) (secret string, err error) {
	text, err := Read(path, 64<<10)
	for number, line := range Lines(text) {
		if secret != "" {
			return "", fmt.Errorf("%s:%d: the file must hold only one line", path, number)
		}
		secret = line
	}
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return secret, err
}

// CheckJSON names the place in the text at which it stops being JSON.
func CheckJSON(text string) error {
	if json.Valid([]byte(text)) {
		return nil
	}
	var raw json.RawMessage
	err := json.Unmarshal([]byte(text), &raw)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:min(int(syntax.Offset), len(text))]
		where := fmt.Sprint("column ", utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]))
		if strings.Contains(strings.TrimSpace(text), "\n") {
			where = fmt.Sprint("line ", strings.Count(before, "\n")+1, ", ", where)
		}
		return fmt.Errorf("not JSON at %s: %w", where, err)
	}
	return err
}
