package process

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
)

// A slogCore sends the library's logs to a [slog.Handler].
type slogCore struct{ handler slog.Handler }

// Loggers returns both kinds of logger for whichever of them is not nil, with the node's name.
func Loggers(z *zap.Logger, s *slog.Logger, node string) (*zap.Logger, *slog.Logger) {
	switch {
	case s != nil:
		z = zap.New(slogCore{handler: s.Handler()})
	case z != nil:
		s = slog.New(zapslog.NewHandler(z.Core()))
	default:
		return zap.NewNop(), slog.New(slog.DiscardHandler)
	}
	return z.With(zap.String("node", node)), s.With(slog.String("node", node))
}

// levelOf maps zap's levels, which are one apart, to slog's, which are four.
func levelOf(level zapcore.Level) slog.Level { return slog.Level(4 * min(level, zapcore.ErrorLevel)) }

func (c slogCore) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), levelOf(level))
}

func (c slogCore) With(fields []zapcore.Field) zapcore.Core {
	return slogCore{handler: c.handler.WithAttrs(attrsOf(fields))}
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
