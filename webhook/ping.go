package webhook

import (
	"context"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/telemetry"
)

// TypeTest is the type of the event that [Ref.Test] sends.
const TypeTest = "tenure.test"

// Test sends the webhook one event of [TypeTest] from this process, now, even if it
// is paused or disabled. The event has no number and no token, is not retried, and
// is not recorded. That the call failed is not an error.
func (w Ref) Test(ctx context.Context) (Attempt, error) {
	h, err := w.read(ctx)
	if err != nil {
		return Attempt{}, w.wrap("test", err)
	}
	endpoint, err := w.r.caller.Endpoint(&h)
	if err != nil {
		return Attempt{}, w.wrap("test", err)
	}
	m := schema.Message{Payload: []byte(`{"type":"` + TypeTest + `"}`)}
	m.Metadata = schema.Metadata{ID: schema.NewID(), Type: TypeTest, Trace: telemetry.Carry(ctx)}
	return newAttempt(endpoint.Call(ctx, []schema.Message{m}, 0).Attempt), nil
}
