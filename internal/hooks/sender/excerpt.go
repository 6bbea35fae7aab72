package sender

import (
	"strings"
	"unicode"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/schema"
)

const maxExcerpt = 256

// excerpt is the start of a receiver's text, made fit to store and show: on one
// line, printable, and without the secrets that error pages like to echo.
func excerpt(text string, secrets []string) string {
	text = strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, egress.Redact(text, secrets, schema.Hidden))
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxExcerpt)], "")
}
