package topic

import (
	"context"

	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// needs finds the events that a topic's webhooks still need.
type needs struct {
	leader *leader
	behind map[string]behindCursor // by webhook
}

// behindCursor is the first event that a webhook needs for a replay or a retry, and what that was read for.
type behindCursor struct {
	basis basis
	first int64 // zero for none
}

// A basis changes whenever a webhook's replays or its records of losses may have.
type basis struct{ hook, cursor, replays int64 }

// neededByNone returns the last event, up to limit, that no webhook needs for any reason.
func (n *needs) neededByNone(ctx context.Context, hooks []mirror.Webhook, w window, limit int64) (int64, error) {
	for _, hook := range hooks {
		limit = min(limit, floorOf(hook, w.head.Last))
	}
	if limit <= w.tail.Gone() {
		return limit, nil
	}
	known := n.behind
	n.behind = map[string]behindCursor{}
	for _, hook := range hooks {
		if hook.ReplaysChanged == 0 && hook.Cursor.Losses == 0 {
			continue
		}
		found, err := n.readBehind(ctx, hook, known[hook.Hook.Name], w.tail.Gone())
		if err != nil {
			return 0, err
		}
		n.behind[hook.Hook.Name] = found
		if found.first != 0 {
			limit = min(limit, found.first-1)
		}
	}
	return limit, nil
}

func (n *needs) readBehind(ctx context.Context, hook mirror.Webhook, known behindCursor, trimmed int64) (_ behindCursor, err error) {
	now := basis{hook: hook.Hook.Revision, cursor: hook.Cursor.Losses, replays: hook.ReplaysChanged}
	if known.first != 0 {
		now.cursor = hook.Cursor.Revision // a save may finish a replay
	}
	if known.basis == now && (known.first == 0 || known.first > trimmed) {
		return known, nil
	}
	db := n.leader.DB
	first, err := schema.NewWebhook(db.Root(), hook.Hook.Name).ReadFirstOwed(ctx, db.Reader(), hook.Hook, trimmed)
	return behindCursor{basis: now, first: first}, err
}

// floorOf is the last event that a webhook's cursor has passed, or that its own limit gives up.
func floorOf(w mirror.Webhook, last int64) int64 {
	return max(w.Cursor.Floor(), w.Hook.LowestFloor(last))
}

// mayGoAtCap returns the last event that can go once the topic is at its cap, and the webhook that needs the next.
//
// A disabled webhook holds nothing back. Nor does one that would stop another, which has had over half the topic's events.
// If all are that far behind, nobody gains by a loss, and the publishers wait instead.
func mayGoAtCap(hooks []mirror.Webhook, w window) (last int64, slowest string) {
	last = w.head.Last
	var furthest int64
	for _, hook := range hooks {
		floor := floorOf(hook, w.head.Last)
		if hook.Hook.Active() {
			furthest = max(furthest, floor)
		}
		if hook.Hook.Disabled == "" && floor < last {
			last = floor
			slowest = hook.Hook.Name
		}
	}
	if furthest > (w.tail.Trimmed+w.head.Last)/2 {
		return furthest, slowest
	}
	return last, slowest
}
