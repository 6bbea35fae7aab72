package health

import (
	"regexp"
	"strings"

	"github.com/tenure/tenure/internal/wire"
)

var plainWord = regexp.MustCompile(`^\w[\w./:-]*$`)

// word quotes a name for a shell, since remedies get pasted into one.
func word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(wire.Printable(name), "'", `'\''`) + "'"
}
