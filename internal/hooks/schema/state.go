package schema

import (
	"cmp"

	"github.com/tenure/tenure/internal/kv"
)

// A WebhookState is a webhook's own keys at one revision.
type WebhookState struct {
	Hook   Hook
	Cursor StoredCursor
	Health Health
	// HadReplay says that a replay was asked for at some time.
	HadReplay bool
	// Err says that the webhook does not exist, or that its record or cursor is corrupt.
	Err error
}

// StateSpans are the keys to read for [Webhook.DecodeState].
func (w Webhook) StateSpans() []kv.Span {
	return []kv.Span{
		{Key: w.key(specKey)},
		{Key: w.key(cursorKey)},
		{Key: w.healthKey()},
		{Key: w.key(nudgeKey)},
	}
}

// DecodeState takes what was found in each of the [Webhook.StateSpans].
func (w Webhook) DecodeState(found [][]kv.Entry) WebhookState {
	entry := func(i int) kv.Entry {
		if len(found[i]) == 0 {
			return kv.Entry{Key: w.StateSpans()[i].Key}
		}
		return found[i][0]
	}
	h, err := DecodeHook(w.Name, entry(0))
	cursor := DecodeCursor(entry(1))
	health, _, _ := kv.Decode[Health](entry(2)) // the next call replaces a corrupt one
	return WebhookState{Hook: h, Cursor: cursor, Health: health, HadReplay: entry(3).Exists(), Err: cmp.Or(err, cursor.Err)}
}
