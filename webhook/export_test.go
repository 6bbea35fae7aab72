package webhook

import (
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/egress"
)

func (r *Registry) SetClock(c clock.Clock)     { r.caller.Clock = c }
func (r *Registry) SetClient(c *egress.Client) { r.caller.Client = c }
