package lossless

import fast "github.com/segmentio/encoding/json"

// DecodeOwn is [Decode] for the library's own types, into a zero value, and several
// times as fast. Raw JSON in the value shares data's memory. Users' types stay with
// encoding/json, whose every quirk they may rely on.
func DecodeOwn[T any](data []byte, into *T) (unknown Unknown, err error) {
	if ParseOwn(data, into) {
		return nil, nil
	}
	*into, unknown, err = Decode[T](data)
	return unknown, err
}

// ParseOwn is the fast part of [DecodeOwn]. It reports false for data that has anything amiss or unknown.
func ParseOwn[T any](data []byte, into *T) bool {
	rest, err := fast.Parse(data, into, fast.DisallowUnknownFields|fast.DontCopyRawMessage)
	return err == nil && len(rest) == 0
}

// EncodeFlat is [Encode] for a struct of strings, numbers and JSON that is known to
// be valid. It is several times as fast, but does not know "omitzero", and would write a
// [time.Duration] as text.
func EncodeFlat[T any](value *T, unknown Unknown, size int) []byte {
	if unknown != nil {
		data, _ := Encode(value, unknown) // such a struct can always be written
		return data
	}
	data, _ := fast.Append(make([]byte, 0, size), value, fast.TrustRawMessage)
	return data
}

// AppendFlat is [EncodeFlat] for a new value, at the end of a buffer.
func AppendFlat[T any](buffer []byte, value *T) []byte {
	buffer, _ = fast.Append(buffer, value, fast.TrustRawMessage)
	return buffer
}
