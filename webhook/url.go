package webhook

import (
	"cmp"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// splitURL hides a URL's user info, and returns it as "name:password". Any part of
// a URL may be a token, so its errors quote none.
func splitURL(raw string) (target, user string, err error) {
	if err := check.Size("the URL", len(raw), 4<<10); err != nil {
		return "", "", err
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return "", "", errors.New("the URL is malformed: look for a control character, a bad port or a stray %")
	case u.Scheme != "http" && u.Scheme != "https":
		return "", "", errors.New("the URL must start with http:// or https://")
	case u.Hostname() == "":
		return "", "", errors.New("the URL has no host")
	case strings.Contains(u.RawQuery, " "):
		return "", "", errors.New("the URL has a space in its query")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return "", "", errors.New("the URL's port must be from 1 to 65535")
	}
	if u.User != nil && u.User.String() == schema.Hidden {
		user = schema.Hidden
	} else if u.User != nil {
		password, _ := u.User.Password()
		user = u.User.Username() + ":" + password
		u.User = url.User(schema.Hidden)
	}
	if !utf8.ValidString(user) {
		return "", "", errors.New("the URL's user info is not valid UTF-8")
	}
	return u.String(), user, nil
}
