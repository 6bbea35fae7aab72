package sender

import (
	"slices"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// Election is the election of one incarnation of a webhook. Deleting the webhook ends it.
func Election(db *kv.DB, h *schema.Hook) *election.Election {
	owner := schema.NewWebhook(db.Root(), h.Name).Ref(db, h)
	return election.Bound(kv.Hide[store.Owner](owner), "deliver")
}

// Reach names all that decides which webhooks this process can serve: its network settings, and whether it has the archive's database,
// the blobs and the master key.
func (c Caller) Reach() string {
	reach := c.Client.Reach()
	if c.Link != nil && c.Link.Database() != nil {
		reach += "+archive"
	}
	return reach + c.PayloadReach
}

// Offers is what this process offers in its group: its keys, and its reach.
func (c Caller) Offers() []string { return append(slices.Clone(c.Ring.IDs()), c.Reach()) }

// Needs is what a member of the group must offer to lead a webhook, as this process sees it.
// Once some reaches have been unable to call it, a process of any other reach asks for its own,
// and so joins the election.
func (c Caller) Needs(w mirror.Webhook) (needs []string) {
	if w.Hook.Sealed != nil {
		needs = append(needs, w.Hook.Sealed.Key)
	}
	if unable := w.Unable(); len(unable) > 0 && !slices.Contains(unable, c.Reach()) {
		needs = append(needs, c.Reach())
	}
	return needs
}
