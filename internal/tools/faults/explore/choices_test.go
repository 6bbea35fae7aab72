package main

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSeedMakesTheSameChoicesHoweverRequestsInterleave(t *testing.T) {
	var requests []source
	for i := range 3000 {
		requests = append(requests, source{node: i % 3, kind: []requestKind{"step", watchMessage}[i%2]})
	}
	made := func(seed uint64) []choice {
		rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
		c := newChoices(seed)
		for _, from := range requests {
			_, done := c.next(from, from.kind != watchMessage)
			done()
		}
		return c.end()
	}
	first := made(1)
	require.Greater(t, len(first), 100)
	require.ElementsMatch(t, first, made(1))
	require.NotElementsMatch(t, first, made(2))
}
