package sender

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tenure/tenure/internal/hooks/schema"
)

const maxExcerpt = 256

// excerpt is the start of a receiver's text, made fit to store and show: on one
// line, printable, and without the secrets that error pages like to echo.
func excerpt(text string, secrets []string) string {
	// A secret may come back whole, or as the words between its punctuation.
	pieces := slices.Clone(secrets)
	for _, secret := range secrets {
		pieces = append(pieces, strings.FieldsFunc(secret, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })...)
	}
	slices.SortFunc(pieces, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, piece := range pieces {
		if len(piece) >= 4 {
			pairs = append(pairs, piece, schema.Hidden)
		}
	}
	text = strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, strings.NewReplacer(pairs...).Replace(text))
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxExcerpt)], "")
}
