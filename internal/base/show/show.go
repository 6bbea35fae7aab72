// Package show writes users' text and values so that they stay what they are: in JSON, on a terminal, and in a shell.
package show

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/tenure/tenure/internal/base/check"
)

// maxIndented bounds what indenting adds to each value.
const maxIndented = 32

// JSON writes JSON as it is to be read: with no more escapes than JSON needs, and indented
// if that is asked for and it is not nested too deep.
func JSON[T any](value T, indent string) ([]byte, error) {
	var compact, indented bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err != nil || indent == "" || check.DepthOf(compact.Bytes()) > maxIndented {
		return compact.Bytes(), err
	}
	err = json.Indent(&indented, compact.Bytes(), "", indent)
	return indented.Bytes(), err
}

// Printable spells out, as Go does, what a terminal would act on or hide.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) || c == unicode.ReplacementChar }) {
		return text
	}
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(strings.TrimSuffix(strconv.Quote(text)[1:], `"`))
}

var plainWord = regexp.MustCompile(`^[\w./:=@+-]+$`)

// ShellWord quotes text as one word of a command that a user will paste into a shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if Printable(text) != text {
		return "$'" + Printable(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
