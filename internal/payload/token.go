package payload

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// A token is text that JSON needs no escapes for. It has one of three forms:
//
//	tenure:payload:OWNER.KEY.DATA;
//	tenure:payload:OWNER.KEY.PLACE.NAME.SIZE.STORED.DIGEST;
//	tenure:payload:deleted;
//
// KEY is empty for content in the clear. In place of a JSON value, a token is a JSON string. Content that has the marker in it always
// gets a token, so no user can write one.
const (
	marker = "tenure:payload:"
	end    = ";"
)

// Deleted stands in place of the payload of an event that has been deleted.
const Deleted = marker + "deleted" + end

var encoding = base64.RawURLEncoding

type token struct {
	owner, key string
	data       []byte // unless it has a blob
	blob       Blob
	size       int // of a blob's content
	digest     string
}

// A Blob is one as a token names it.
type Blob struct {
	Place Place
	// Name starts with its owner and a slash.
	Name  string
	Bytes int
}

// ownerOf is a tenant's name as it stands in tokens, and in the names of keys and blobs.
func ownerOf(tenant string) string {
	sum := sha256.Sum256([]byte("tenure owner " + tenant))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:20])
}

func (t *token) String() string {
	if t.blob.Place == "" {
		return marker + t.owner + "." + t.key + "." + encoding.EncodeToString(t.data) + end
	}
	_, name, _ := strings.Cut(t.blob.Name, "/")
	fields := []string{t.owner, t.key, string(t.blob.Place), name, strconv.Itoa(t.size), strconv.Itoa(t.blob.Bytes), t.digest}
	return marker + strings.Join(fields, ".") + end
}

var errMalformed = fmt.Errorf("a payload is %w: its token is malformed", kv.ErrCorrupt)

// IsToken reports whether a stored value or text is one.
func IsToken(stored []byte) bool {
	return bytes.HasPrefix(bytes.TrimPrefix(stored, []byte(`"`)), []byte(marker))
}

func hasMarker(content []byte) bool { return bytes.Contains(content, []byte(marker)) }

// fieldsOf splits the token that some bytes start with.
func fieldsOf(stored []byte) [][]byte {
	body, _, isWhole := bytes.Cut(bytes.TrimPrefix(stored, []byte(`"`))[len(marker):], []byte(end))
	if !isWhole {
		return nil
	}
	return bytes.SplitN(body, []byte("."), blobFields+1)
}

const (
	inlineFields = 3
	blobFields   = 7
)

func parse(stored []byte) (token, error) {
	fields := fieldsOf(stored)
	if len(fields) != inlineFields {
		return parseBlob(fields)
	}
	data, err := encoding.AppendDecode(nil, fields[2])
	if err != nil {
		return token{}, errMalformed
	}
	return token{owner: string(fields[0]), key: string(fields[1]), data: data}, nil
}

func parseBlob(fields [][]byte) (token, error) {
	if len(fields) != blobFields {
		return token{}, errMalformed
	}
	t := token{owner: string(fields[0]), key: string(fields[1]), digest: string(fields[6])}
	size, badSize := strconv.ParseUint(string(fields[4]), 10, 32)
	stored, badStored := strconv.ParseUint(string(fields[5]), 10, 32)
	t.size = int(size)
	t.blob = Blob{Place: Place(fields[2]), Name: t.owner + "/" + string(fields[3]), Bytes: int(stored)}
	isNamed := isWord(fields[0]) && isWord(fields[3]) && t.blob.Place.need() != 0
	if errors.Join(badSize, badStored) != nil || size > MaxSize || stored > 2*MaxSize || !isNamed {
		return token{}, errMalformed
	}
	return t, nil
}

// isWord keeps a damaged token from naming any other file than a blob.
func isWord(field []byte) bool {
	return len(field) > 0 && len(field) <= 32 && len(bytes.Trim(field, "abcdefghijklmnopqrstuvwxyz234567")) == 0
}

// tokensIn yields the fields of all that looks like a token in some stored bytes.
func tokensIn(stored []byte) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		for at := bytes.Index(stored, []byte(marker)); at >= 0; at = bytes.Index(stored, []byte(marker)) {
			if !yield(fieldsOf(stored[at:])) {
				return
			}
			stored = stored[at+len(marker):]
		}
	}
}

// BlobsIn returns the blobs that some stored values name, whatever their form. So a new place for content needs nothing of the collector.
func BlobsIn(values ...[]byte) (blobs []Blob) {
	for _, value := range values {
		for fields := range tokensIn(value) {
			if t, err := parseBlob(fields); err == nil {
				blobs = append(blobs, t.blob)
			}
		}
	}
	return blobs
}

// NeedsOf is what it takes to open a stored value.
func NeedsOf(stored []byte) (needs Needs) {
	if !IsToken(stored) {
		return 0
	}
	fields := fieldsOf(stored)
	if len(fields) > 1 && len(fields[1]) > 0 {
		needs = Key
	}
	if len(fields) == blobFields {
		needs |= Place(fields[2]).need()
	}
	return needs
}

// replaceTokens replaces each in a text.
func replaceTokens(text string, with func(token string) string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, marker)
		body, after, isWhole := strings.Cut(rest, end)
		if !found || !isWhole {
			return out.String() + text
		}
		out.WriteString(before)
		out.WriteString(with(marker + body + end))
		text = after
	}
}

// Hidden stands for text that is encrypted.
const Hidden = "[encrypted]"

// Redact hides the tokens in a text.
func Redact(text string) string { return replaceTokens(text, func(string) string { return Hidden }) }
