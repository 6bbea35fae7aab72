package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

// No output fails a command that has succeeded.
func FuzzOutput(f *testing.F) {
	for _, seed := range []string{`{"n":1}`, "text\n", "\xff", "é", "\x00", "[", " "} {
		f.Add([]byte(seed), uint16(1))
		f.Add([]byte(seed), uint16(40_000))
	}
	f.Fuzz(func(t *testing.T, data []byte, times uint16) {
		output := bytes.Repeat(data, min(int(times), 1<<18/max(len(data), 1)))
		var stdout head
		var stderr tail
		_, _ = stdout.Write(output)
		_, _ = stderr.Write(output)
		require.True(t, utf8.ValidString(stderr.String()))
		handle := func(_ context.Context, job *scheduler.Attempt, _ int) error { return stdout.setResult(job) }
		result := schedulertest.Run(t.Context(), handle, scheduler.NewKind[int]("k").Job(0), schedulertest.Options{})
		require.NoError(t, result.Err)
		require.LessOrEqual(t, len(result.Result), payload.MaxSize)
		require.True(t, len(bytes.TrimSpace(output)) == 0 || json.Valid(result.Result))
	})
}
