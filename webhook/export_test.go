package webhook

import (
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/egress"
)

func (r *Registry) SetClock(c clock.Clock)     { r.clock = c }
func (r *Registry) SetClient(c *egress.Client) { r.client = c }

var (
	Glob       = glob
	RetryAfter = retryAfter
	Excerpt    = excerpt
)
