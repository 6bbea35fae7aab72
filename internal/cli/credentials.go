package cli

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/textfile"
)

// readCredentials reads a file whose lines are: NAME ORIGIN Header: value. Lines with one name and origin add up.
// No error quotes a line, since any part of a mistyped one may be the secret.
func readCredentials(path string) (credentials []httpjob.Credential, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	for number, line := range textfile.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		part := credentialLine.FindStringSubmatch(line)
		if part == nil {
			return nil, fmt.Errorf("%s:%d: a line is a name, an origin and a header, as in: billing https://api.example.com Authorization: Bearer TOKEN", path, number)
		}
		c := httpjob.Credential{Name: part[1], Origin: part[2], Headers: httpjob.Headers{part[3]: part[4]}}
		if err := c.Validate(); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
		switch i := slices.IndexFunc(credentials, func(other httpjob.Credential) bool { return other.Name == c.Name }); {
		case i < 0:
			credentials = append(credentials, c)
		case credentials[i].Origin != c.Origin:
			return nil, fmt.Errorf("%s:%d: an earlier line gives that name another origin", path, number)
		default:
			maps.Copy(credentials[i].Headers, c.Headers)
		}
	}
	if len(credentials) == 0 {
		return nil, fmt.Errorf("%s holds no credential", path)
	}
	return credentials, nil
}

var credentialLine = regexp.MustCompile(`^(\S+)\s+(\S+)\s+([\w-]+)\s*:\s*(\S.*)$`)
