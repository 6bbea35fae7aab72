package deliver

import (
	"slices"

	"github.com/tenure/tenure/internal/hooks/schema"
)

// splitInHalf makes two calls of one that is too large. messages are its events, at least two.
func (t *track) splitInHalf(open *schema.OpenCall, messages []schema.Message) {
	half := len(messages) / 2
	t.replace(open, messages[:half], messages[half:])
}

// maySplit reports whether there is room for the halves of a call that has failed. While every call fails, the
// receiver is probably down, and more calls would only add to its load. The first call with several keys is
// split even then, in case each call has a key that fails: one of its parts will succeed.
func (t *track) maySplit(open *schema.OpenCall, othersSucceed bool, s *schema.Settings) bool {
	const spare = 16
	first := slices.IndexFunc(t.Open, func(c schema.OpenCall) bool { return c.Size() > 1 && len(c.Keys) != 1 })
	switch {
	case first >= 0 && open == &t.Open[first]:
		return len(t.Open) < s.Parallel+schema.MaxFailing+spare
	case othersSucceed:
		return len(t.Open) < schema.MaxFailing
	}
	return len(t.Open) < s.Parallel+spare
}

// mixesKeys reports whether [track.splitByKey] would part the messages.
func mixesKeys(messages []schema.Message) bool {
	return slices.ContainsFunc(messages[1:], func(m schema.Message) bool { return m.OrderingKey == "" || m.OrderingKey != messages[0].OrderingKey })
}

// splitByKey makes two calls of one that has failed, each with half its keys. After a few failures
// the key that causes them is alone. An event without a key counts as having its own.
func (t *track) splitByKey(open *schema.OpenCall, messages []schema.Message) {
	var halves [2][]schema.Message
	halfOf := map[string]int{}
	keys := 0
	for _, m := range messages {
		half, seen := halfOf[m.OrderingKey]
		if !seen || m.OrderingKey == "" {
			half = keys % 2
			halfOf[m.OrderingKey] = half
			keys++
		}
		halves[half] = append(halves[half], m)
	}
	t.replace(open, halves[0], halves[1])
}

// replace puts two calls in the place of one. Each keeps its failures and its time.
func (t *track) replace(open *schema.OpenCall, first, second []schema.Message) {
	other := withEvents(*open, second)
	*open = withEvents(*open, first)
	t.Open = append(t.Open, other)
	t.SortOpen()
	t.reindex()
	t.changed = true
}

func withEvents(open schema.OpenCall, messages []schema.Message) schema.OpenCall {
	var events schema.Numbers
	open.Keys = nil
	for _, m := range messages {
		events = append(events, m.Number)
		if key := m.Key(); key != "" && !slices.Contains(open.Keys, key) {
			open.Keys = append(open.Keys, key)
		}
	}
	open.SetEvents(events)
	return open
}
