package wire

import (
	"regexp"
	"strings"
)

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
