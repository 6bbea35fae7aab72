package handler

import (
	"cmp"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/jobs/schema"
)

const (
	defaultMaxAttempts = 20
	defaultBackoff     = time.Second
	defaultMaxBackoff  = time.Hour
)

// A Policy is how the attempts at a job or a step are timed. Zero means the default.
type Policy struct {
	Timeout     time.Duration
	MaxAttempts int
	Backoff     time.Duration
	MaxBackoff  time.Duration
}

// ForJob returns a job's own settings, and p's where it has none.
func (p Policy) ForJob(job *schema.Body) Policy {
	return Policy{
		Timeout:     cmp.Or(job.Timeout, p.Timeout),
		MaxAttempts: cmp.Or(job.MaxAttempts, p.MaxAttempts),
		Backoff:     cmp.Or(job.Backoff, p.Backoff),
		MaxBackoff:  cmp.Or(job.MaxBackoff, p.MaxBackoff),
	}
}

// Exhausted reports whether so many failures end the job.
func (p Policy) Exhausted(failures int) bool {
	return failures >= cmp.Or(p.MaxAttempts, defaultMaxAttempts)
}

// Delay is the wait after so many failures.
func (p Policy) Delay(failures int) time.Duration {
	first := cmp.Or(p.Backoff, defaultBackoff)
	limit := cmp.Or(p.MaxBackoff, max(first, defaultMaxBackoff))
	return backoff.Delay(failures, first, limit)
}
