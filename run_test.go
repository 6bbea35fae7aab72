package tenure_test

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
)

func TestRunStopsAllWhenOneFailsAndKeepsEveryError(t *testing.T) {
	ctx := Context(t)
	err := tenure.Run(ctx,
		func(ctx context.Context) error { <-ctx.Done(); return scheduler.ErrStuck },
		func(context.Context) error { return io.EOF })
	require.NoError(t, ctx.Err())
	require.ErrorIs(t, err, io.EOF)
	require.ErrorIs(t, err, scheduler.ErrStuck)
}
