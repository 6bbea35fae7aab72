package handler

import (
	"log/slog"

	"go.uber.org/zap"
)

// Logger is the process's, with the job's fields.
func (c *Call) Logger() *zap.Logger {
	if c.Process == nil {
		return zap.NewNop()
	}
	log := c.Process.Log.With(zap.String("queue", c.Queue), zap.String("kind", c.Kind), zap.String("job", c.ID), zap.Int("attempt", c.Number))
	if c.Tenant != "" {
		log = log.With(zap.String("tenant", c.Tenant))
	}
	return log
}

// Slog is [Call.Logger] for package slog.
func (c *Call) Slog() *slog.Logger {
	if c.Process == nil {
		return slog.New(slog.DiscardHandler)
	}
	log := c.Process.Slog.With(slog.String("queue", c.Queue), slog.String("kind", c.Kind), slog.String("job", c.ID), slog.Int("attempt", c.Number))
	if c.Tenant != "" {
		log = log.With(slog.String("tenant", c.Tenant))
	}
	return log
}
