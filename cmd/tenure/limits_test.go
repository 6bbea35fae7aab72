package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

func TestDeepStoredValuesPrintAtABoundedCost(t *testing.T) {
	for _, depth := range []int{30, 1000, 9998, 9999} {
		deep := json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth))
		job := wire.JobOf(scheduler.JobInfo{Job: scheduler.Job{Args: deep, Options: scheduler.Options{OnFailure: &scheduler.Job{Args: deep}}}, Result: deep}, nil)
		event := wire.EventOf(webhook.EventInfo{Event: webhook.Event{Payload: deep}}, nil)
		var out strings.Builder
		require.NoError(t, printJSON(printer{out: &out}, []any{job, event}))
		require.True(t, json.Valid([]byte(out.String())))
		require.Less(t, out.Len(), 10_000+5*len(deep))
	}
}

func TestLinesAreCheckedWholeAndStoredInChunks(t *testing.T) {
	s, text := submission{path: "file", maxDepth: 5}, strings.Repeat("1\n", 100_000)
	_, err := s.checkLines(text + "[[[[[[]]]]]]\n")
	require.ErrorContains(t, err, "file:100001: the line is too large: it is nested 6 deep")
	chunks := 0
	for items := range s.chunks(text) {
		require.Len(t, items, 1000)
		chunks++
	}
	require.Equal(t, 100, chunks)
}
