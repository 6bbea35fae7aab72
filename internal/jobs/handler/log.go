package handler

import (
	"bytes"
	"log/slog"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// Logger writes to the job's log, and with the job's fields to the process's, unless the call is private. step is empty but for a step of a run.
func (c *Call) Logger(step string) *zap.Logger {
	if c.Process == nil || c.IsPrivate {
		return zap.New(c.newCore(step))
	}
	fields := []zap.Field{zap.String("queue", c.Queue), zap.String("kind", c.Kind), zap.String("job", c.ID), zap.Int("attempt", c.Number)}
	if c.Tenant != "" {
		fields = append(fields, zap.String("tenant", c.Tenant))
	}
	if step != "" {
		fields = append(fields, zap.String("step", step))
	}
	return c.Process.Log.With(fields...).WithOptions(zap.WrapCore(func(process zapcore.Core) zapcore.Core {
		return zapcore.NewTee(process, c.newCore(step))
	}))
}

// Slog is [Call.Logger] for package slog.
func (c *Call) Slog(step string) *slog.Logger {
	own := zapslog.NewHandler(c.newCore(step))
	if c.Process == nil || c.IsPrivate {
		return slog.New(own)
	}
	log := c.Process.Slog.With(slog.String("queue", c.Queue), slog.String("kind", c.Kind), slog.String("job", c.ID), slog.Int("attempt", c.Number))
	if c.Tenant != "" {
		log = log.With(slog.String("tenant", c.Tenant))
	}
	if step != "" {
		log = log.With(slog.String("step", step))
	}
	return slog.New(slog.NewMultiHandler(log.Handler(), own))
}

// A core adds entries to a job's log, each as its message and then its fields in JSON. It takes debug entries only if the process does.
type core struct {
	zapcore.LevelEnabler
	call    *Call
	step    string
	encoder zapcore.Encoder
}

func (c *Call) newCore(step string) core {
	least := zap.InfoLevel
	if c.Process != nil && c.Process.Log.Core().Enabled(zap.DebugLevel) {
		least = zap.DebugLevel
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey:       "message",
		ConsoleSeparator: " ",
		SkipLineEnding:   true,
		EncodeTime:       zapcore.RFC3339NanoTimeEncoder,
		EncodeDuration:   zapcore.StringDurationEncoder,
	})
	return core{LevelEnabler: least, call: c, step: step, encoder: encoder}
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	c.encoder = c.encoder.Clone()
	for _, field := range fields {
		field.AddTo(c.encoder)
	}
	return c
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	text, err := c.encoder.EncodeEntry(entry, fields)
	if err != nil {
		return err
	}
	defer text.Free()
	c.call.AddLine(schema.LogLine{At: stamp.Of(entry.Time), Level: entry.Level.String(), Step: c.step, Text: text.String()})
	return nil
}

// AddLine writes to the job's log alone.
func (c *Call) AddLine(line schema.LogLine) {
	c.Edit(func(o *Output) { o.Log.Add(line) })
	c.noteLogged()
}

func (core) Sync() error { return nil }

func (c *Call) noteLogged() {
	if c.Logged != nil {
		c.Logged()
	}
}

// maxPartial is after how many bytes without a line break a line ends all the same.
const maxPartial = 4 << 10

// WriteLog adds text to the job's log alone, a line at a time.
func (c *Call) WriteLog(text []byte) {
	c.mu.Lock()
	for line := range bytes.Lines(text) {
		c.partial = append(c.partial, line[:min(len(line), maxPartial+1)]...)
		if bytes.HasSuffix(line, []byte("\n")) || len(c.partial) >= maxPartial {
			c.endLine()
		}
	}
	c.mu.Unlock()
	c.noteLogged()
}

// EndLog adds the last line of such text, if that had no line break.
func (c *Call) EndLog() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.partial) > 0 {
		c.endLine()
	}
}

func (c *Call) endLine() {
	c.output.Log.Add(schema.LogLine{At: stamp.Now(), Text: strings.TrimRight(string(c.partial), "\r\n")})
	c.partial = c.partial[:0]
}
