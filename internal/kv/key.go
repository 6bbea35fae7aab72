package kv

import (
	"crypto/rand"
	"net/url"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Escape turns a name into one segment of a key. It percent-escapes all but
// printable ASCII, so that a key is safe in a terminal, and "/", "%" and "@",
// which give keys their structure. The escape of a prefix is a prefix of the
// escape.
func Escape(name string) string {
	plain := 0
	for plain < len(name) && isPlain(name[plain]) {
		plain++
	}
	if plain == len(name) {
		return name
	}
	const hex = "0123456789ABCDEF"
	segment := []byte(name[:plain])
	for _, c := range []byte(name[plain:]) {
		if isPlain(c) {
			segment = append(segment, c)
		} else {
			segment = append(segment, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(segment)
}

func isPlain(c byte) bool { return ' ' < c && c <= '~' && c != '/' && c != '%' && c != '@' }

// Unescape is the inverse of [Escape]. It reports false for a segment that
// Escape cannot have made.
func Unescape(segment string) (string, bool) {
	name, err := url.PathUnescape(segment)
	return name, err == nil && name != "" && Escape(name) == segment
}

// Name returns the name in the one segment that follows prefix in key.
func Name(key, prefix string) (string, bool) {
	segment, ok := strings.CutPrefix(key, prefix)
	if !ok {
		return "", false
	}
	return Unescape(segment)
}

// A Span is the keys from Key up to End, or Key alone if End is empty.
type Span struct{ Key, End string }

// Prefix is the span of the keys that start with prefix.
func Prefix(prefix string) Span { return Span{Key: prefix, End: clientv3.GetPrefixRangeEnd(prefix)} }

// After is the part of a range that follows key.
func (s Span) After(key string) Span { return Span{Key: max(s.Key, key+"\x00"), End: s.End} }

func (s Span) contains(key string) bool {
	return key == s.Key || s.End != "" && s.Key < key && key < s.End
}

// Nonce returns 60 random bits as a key segment.
func Nonce() string { return strings.ToLower(rand.Text()[:12]) }

// A Root is the prefix under which one store keeps its keys.
type Root string

// Key returns the full key of a path under the root.
func (r Root) Key(path string) string { return string(r) + path }
