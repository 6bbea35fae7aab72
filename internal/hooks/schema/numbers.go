package schema

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
)

// Numbers is some events of a topic, in order. Each is stored as its distance from the one
// before, so that thousands of them take a few bytes each.
type Numbers []int64

// MarshalJSON implements [json.Marshaler].
func (n Numbers) MarshalJSON() ([]byte, error) {
	data := append(make([]byte, 0, 16+3*len(n)), '[')
	var last int64
	for i, number := range n {
		if i > 0 {
			data = append(data, ',')
		}
		data = strconv.AppendInt(data, number-last, 10)
		last = number
	}
	return append(data, ']'), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *Numbers) UnmarshalJSON(data []byte) error {
	var numbers []int64
	if err := json.Unmarshal(data, &numbers); err != nil {
		return err
	}
	var last int64
	for i := range numbers {
		numbers[i] += last
		if numbers[i] <= last {
			return errors.New("the numbers do not rise")
		}
		last = numbers[i]
	}
	*n = numbers
	return nil
}

// Has reports whether an event is among them.
func (n Numbers) Has(number int64) bool {
	_, found := slices.BinarySearch(n, number)
	return found
}

// Cut returns those up to a number, and those after it.
func (n Numbers) Cut(number int64) (upTo, after Numbers) {
	i, _ := slices.BinarySearch(n, number+1)
	return n[:i:i], n[i:]
}
