package sender

import (
	"strings"
	"unicode"
)

const maxExcerpt = 256

// excerpt is the start of a receiver's text, made fit to store and show: on one
// line, printable, and without the secrets that error pages like to echo.
func excerpt(text string, redactor *strings.Replacer) string {
	text = strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, redactor.Replace(text))
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxExcerpt)], "")
}
