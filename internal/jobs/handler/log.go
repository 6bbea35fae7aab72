package handler

import (
	"log/slog"

	"go.uber.org/zap"
)

// ZapLogger is the process's, with the job's fields.
func (c *Call) ZapLogger() *zap.Logger {
	if c.Process == nil {
		return zap.NewNop()
	}
	log := c.Process.Log.With(zap.String("queue", c.Queue), zap.String("kind", c.Kind), zap.String("job", c.ID), zap.Int("attempt", c.Number))
	if c.Tenant != "" {
		log = log.With(zap.String("tenant", c.Tenant))
	}
	return log
}

// Logger is [Call.ZapLogger] for package slog.
func (c *Call) Logger() *slog.Logger {
	if c.Process == nil {
		return slog.New(slog.DiscardHandler)
	}
	log := c.Process.Slog.With(slog.String("queue", c.Queue), slog.String("kind", c.Kind), slog.String("job", c.ID), slog.Int("attempt", c.Number))
	if c.Tenant != "" {
		log = log.With(slog.String("tenant", c.Tenant))
	}
	return log
}
