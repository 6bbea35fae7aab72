package webhook

import (
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv"
)

const groupName = "tenure.webhooks"

// followPeers returns a feed that reports, after each change to the running registries,
// whether all of them have a key. Only then may a leader encrypt with it unasked: the
// others could no longer take the webhook.
func (r *Registry) followPeers(key string, agreed func(bool)) *kv.Feed {
	type member struct {
		Node   string   `json:"node"`
		Offers []string `json:"offers"`
	}
	lacking := map[string]string{} // the node of each member's key
	return r.db.Feeds().Mirror(kv.Prefix(r.db.Root().Key(kv.Groups+groupName+"/")), func(changes []kv.Entry, _ int64) {
		wasAgreed := len(lacking) == 0
		for _, e := range changes {
			delete(lacking, e.Key)
			if m, _, _ := kv.Decode[member](e); m.Node != "" && !slices.Contains(m.Offers, key) {
				lacking[e.Key] = m.Node
			}
		}
		if wasAgreed && len(lacking) > 0 {
			r.db.Process().Log.Warn("other nodes lack this one's first key, so it leaves secrets in the clear as they are: give every node the same keys",
				zap.Strings("nodes", slices.Sorted(maps.Values(lacking))))
		}
		agreed(len(lacking) == 0)
	})
}
