// Package logs makes the library's loggers, from whichever kind its user has.
package logs

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
)

// A slogCore sends the library's logs to a [slog.Handler].
type slogCore struct {
	handler slog.Handler
	least   slog.Level
}

// Default sends warnings and errors to [slog.Default].
func Default() *zap.Logger {
	return zap.New(slogCore{handler: slog.Default().Handler(), least: slog.LevelWarn})
}

// Both returns both kinds of logger for whichever of them is not nil, with the node's name.
func Both(z *zap.Logger, s *slog.Logger, node string) (*zap.Logger, *slog.Logger) {
	switch {
	case s != nil:
		z = zap.New(slogCore{handler: s.Handler(), least: slog.LevelDebug})
	case z != nil:
		s = slog.New(zapslog.NewHandler(z.Core()))
	default:
		z = Default()
		s = slog.New(zapslog.NewHandler(z.Core()))
	}
	return z.With(zap.String("node", node)), s.With(slog.String("node", node))
}

// levelOf maps zap's levels, which are one apart, to slog's, which are four.
func levelOf(level zapcore.Level) slog.Level { return slog.Level(4 * min(level, zapcore.ErrorLevel)) }

func (c slogCore) Enabled(level zapcore.Level) bool {
	return levelOf(level) >= c.least && c.handler.Enabled(context.Background(), levelOf(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	c.handler = c.handler.WithAttrs(attrsOf(fields))
	return c
}

func (c slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	record := slog.NewRecord(entry.Time, levelOf(entry.Level), entry.Message, 0)
	record.AddAttrs(attrsOf(fields)...)
	return c.handler.Handle(context.Background(), record)
}

func (slogCore) Sync() error { return nil }

func attrsOf(fields []zapcore.Field) (attrs []slog.Attr) {
	for _, field := range fields {
		encoder := zapcore.NewMapObjectEncoder()
		field.AddTo(encoder)
		if value, ok := encoder.Fields[field.Key]; ok {
			attrs = append(attrs, slog.Any(field.Key, value))
		}
	}
	return attrs
}
