package scheduler_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestEitherLoggerGetsTheLibrarysLinesAndAHandlers(t *testing.T) {
	t.Parallel()
	logged := make(lines, 1000)
	encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	both := store.Config{
		Slog:   slog.New(slog.NewJSONHandler(logged, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Logger: zap.New(zapcore.NewCore(encoder, zapcore.AddSync(logged), zap.WarnLevel)),
	}
	etcd := Start(t)
	_, err := store.Open(Context(t), etcd.Client(), both)
	require.ErrorIs(t, err, store.ErrInvalid)
	for _, cfg := range []store.Config{{Node: "n", Slog: both.Slog}, {Node: "n", Logger: both.Logger}} {
		n := start(t, Open(t, etcd.Client(), cfg), scheduler.Config{})
		n.handle(func(_ context.Context, job *scheduler.Attempt, _ int) error {
			job.Slog().Info("below the level")
			job.Slog().Warn("by slog")
			job.Logger().Warn("by zap")
			return errors.New("oh")
		})
		job := n.enqueue(0, options{Tenant: "acme", MaxAttempts: 1})
		fields := `"node":"n","queue":"default","kind":"work","job":"` + job.ID + `","attempt":1,"tenant":"acme"}`
		require.Contains(t, Receive(t, logged), `"by slog",`+fields)
		require.Contains(t, Receive(t, logged), `"by zap",`+fields)
		require.Regexp(t, `"level":"(WARN|warn)".*"attempt failed","node":"n".*"failures":1,"final":true,"error":"oh"`, Receive(t, logged))
		require.NoError(t, n.stop())
	}
}
