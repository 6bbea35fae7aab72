package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// RetryAfter reads that header's seconds or date, and returns zero for anything else.
func RetryAfter(value string, now time.Time, longest time.Duration) time.Duration {
	seconds, err := strconv.ParseUint(strings.TrimSpace(value), 10, 31)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), 0), longest)
	}
	return 0
}

// Redact puts a mask in place of the secrets that error pages like to echo.
func Redact(text string, secrets []string, mask string) string {
	return Redactor(secrets, mask).Replace(text)
}

// Redactor is [Redact] for many texts.
func Redactor(secrets []string, mask string) *strings.Replacer {
	// A secret may come back whole, or as the words between its punctuation.
	pieces := slices.Clone(secrets)
	for _, secret := range secrets {
		pieces = append(pieces, strings.FieldsFunc(secret, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })...)
	}
	slices.SortFunc(pieces, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, piece := range pieces {
		if len(piece) >= 4 {
			pairs = append(pairs, piece, mask)
		}
	}
	return strings.NewReplacer(pairs...)
}

// HeaderText percent-escapes "%", and the bytes that a header's value may not have or could lose.
func HeaderText(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '%' {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}
