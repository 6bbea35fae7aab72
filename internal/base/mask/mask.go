// Package mask hides the parts of a URL that may be secrets, such that an edit can hand them back unseen.
package mask

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
)

// Hidden stands in for a secret.
const Hidden = "xxxxx"

// A Level says how much to hide.
type Level int

// The levels. A user's name and password, and the query, are hidden at both.
const (
	// ForScreen shows a path unless a part of it is long enough to be a token.
	ForScreen Level = iota
	// ForFile shows no path, since files get passed on.
	ForFile
)

const tokenLength = 16

// URL hides those parts.
func URL(text string, level Level) string {
	u, err := url.Parse(text)
	if err != nil {
		return Hidden
	}
	if u.User != nil {
		u.User = url.User(Hidden)
	}
	if u.RawQuery != "" {
		u.RawQuery = Hidden
	}
	hasToken := slices.ContainsFunc(strings.Split(u.Path, "/"), func(part string) bool { return len(part) >= tokenLength })
	if len(u.Path) > len("/") && (level == ForFile || hasToken) {
		u.Path = "/" + Hidden
		u.RawPath = ""
	}
	u.Fragment = ""
	return u.String()
}

// RestoreURL fills in the path and the query that are hidden in given, from the URL that is stored.
func RestoreURL(given, stored string) (string, error) {
	u, err := url.Parse(given)
	if err != nil {
		return given, nil //nolint:nilerr // whoever checks the URL says what is wrong with it
	}
	if stored != "" && given != stored && addsToHidden(u) {
		return given, check.Refuse(`the URL has "` + Hidden + `" with something added, and that stands only for a whole path or query: give the real one`)
	}
	if u.Path != "/"+Hidden && u.RawQuery != Hidden {
		return given, nil
	}
	if !SameOrigin(given, stored) {
		return given, check.Refuse(`the URL's path or query is "` + Hidden + `", which keeps what is stored for the same host, and nothing is: give the real one`)
	}
	old, _ := url.Parse(stored) // it has an origin
	if u.Path == "/"+Hidden {
		u.Path = old.Path
		u.RawPath = old.RawPath
	}
	if u.RawQuery == Hidden {
		u.RawQuery = old.RawQuery
	}
	u.Fragment = old.Fragment
	return u.String(), nil
}

// addsToHidden reports whether someone has edited a URL as it was shown, which would put the mask in place of the token.
func addsToHidden(u *url.URL) bool {
	return u.Path != "/"+Hidden && slices.Contains(strings.Split(u.Path, "/"), Hidden) ||
		u.RawQuery != Hidden && slices.Contains(strings.Split(u.RawQuery, "&"), Hidden)
}

// SameOrigin reports whether two URLs have the same scheme and host.
func SameOrigin(a, b string) bool {
	first, badFirst := url.Parse(a)
	second, badSecond := url.Parse(b)
	return badFirst == nil && badSecond == nil && first.Scheme == second.Scheme && first.Host == second.Host
}
