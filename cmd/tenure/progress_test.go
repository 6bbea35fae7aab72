package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testkit"
)

// A screen hands on what is drawn.
type screen chan string

func (s screen) Write(text []byte) (int, error) {
	select {
	case s <- string(text):
	default:
	}
	return len(text), nil
}

func TestProgressShowsAStatusAsTextAndIsCleared(t *testing.T) {
	drawn := make(screen, 1000)
	stop := showProgress(t.Context(), drawn, func(context.Context) (string, error) { return "3 of 5\x1b[2J", nil })
	for !strings.Contains(testkit.Receive(t, drawn), `3 of 5\x1b[2J`) { //nolint:revive // it waits
	}
	stop()
	last := ""
	for len(drawn) > 0 {
		last = <-drawn
	}
	require.Regexp(t, `^\r +\r$`, last)
}
