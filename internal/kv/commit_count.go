package kv

import "slices"

// Counted lets the writes of one commit count towards one limit. A key's version cannot count
// them, since a commit writes a key only once.
type Counted struct {
	// Key is the same for the writes that count together.
	Key string
	// Write makes the write anew, such that it accounts for n of them. The first of a commit
	// accounts for all, and the others for none.
	Write func(n int) Write
}

// countTogether has the first write that counts towards each limit account for the others.
func countTogether(writes []Write) []Write {
	var counts map[string]int
	for i := range writes {
		if counted := writes[i].Counted; counted != nil {
			if counts == nil {
				counts = map[string]int{}
			}
			counts[counted.Key]++
		}
	}
	if counts == nil {
		return writes
	}
	writes = slices.Clone(writes)
	for i, w := range writes {
		if w.Counted != nil {
			writes[i] = w.Counted.Write(counts[w.Counted.Key]).replacing(&w)
			counts[w.Counted.Key] = 0
		}
	}
	return writes
}
