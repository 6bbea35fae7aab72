package sender

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// errRestored ends a term that knows of more than etcd does. The next starts from what is stored.
var errRestored = errors.New("etcd was restored to an earlier state of the webhook")

// errReplaced ends a term that has seen a later term's save. It may not see its own key go for some time yet.
var errReplaced = fmt.Errorf("%w: another leader has saved the cursor", kv.ErrFenced)

// A follower gives a sender's deliverer each change that the mirror shows, once.
type follower struct {
	sender *sender

	hook           *schema.Hook
	endpoint       *Endpoint // of hook; nil if that cannot be called
	head           kv.Entry
	latest         schema.Segment // of head
	cursorChanged  int64
	saves          int64 // the cursor's count of them, as of this term's start or its last save
	replaysChanged int64
	eventDeleted   int64
}

func (f *follower) follow() error {
	m := f.sender.Mirror
	d := f.sender.deliverer
	mirrored := m.Feed.Revision()
	w, head := m.Webhook(f.sender.webhook.Name)
	if w.Hook.Incarnation != f.hook.Incarnation {
		d.Suspend() // it was deleted, and the term with it
		return nil
	}
	cursorWentBack := mirrored >= f.cursorChanged && w.CursorChanged < f.cursorChanged
	headWentBack := w.Hook.Topic != "" && head.Modified < f.head.Modified
	if cursorWentBack || headWentBack || w.Hook.Revision < f.hook.Revision {
		return errRestored
	}
	if w.Hook.Revision > f.hook.Revision {
		f.setHook(w.Hook)
	}
	if w.CursorChanged > f.cursorChanged {
		if f.cursorChanged != 0 && w.Cursor.Saves > f.saves {
			return errReplaced
		}
		f.setCursor(*w.Cursor, w.CursorChanged)
	}
	if head.Modified != f.head.Modified {
		end, _ := schema.DecodeHead(head) // the topic's leader reports a corrupt one
		f.head = head
		f.latest = end.Latest
		d.SetEnd(end.Last)
	}
	if w.ReplaysChanged != f.replaysChanged {
		f.replaysChanged = w.ReplaysChanged
		d.ReplaysChanged()
	}
	if w.EventDeleted != f.eventDeleted {
		f.eventDeleted = w.EventDeleted
		d.EventDeleted()
	}
	d.SetEncrypt(f.hook.Generation > 0 && f.hook.Sealed == nil && m.MayEncrypt())
	return nil
}

func (f *follower) setHook(h *schema.Hook) {
	s := f.sender
	f.hook = h
	f.endpoint = nil
	s.deliverer.SetHook(*h)
	if !h.Active() {
		return
	}
	var err error
	f.endpoint, err = s.Endpoint(h)
	switch {
	case errors.Is(err, keyring.ErrNoKey):
		s.deliverer.Suspend() // the group hands the term to a process that has the key
	case err != nil:
		s.log().Error("the webhook cannot be called: update it with a new secret", zap.Error(err))
		s.deliverer.SecretsDamaged(err.Error())
	}
}

func (f *follower) setCursor(c schema.StoredCursor, revision int64) {
	if c.Err != nil {
		f.sender.log().Error("the webhook waits for a seek", zap.Error(c.Err))
	}
	f.cursorChanged = revision
	f.saves = c.Saves
	f.sender.deliverer.SetCursor(c)
}

// source is where the webhook's events come from now.
func (f *follower) source() source {
	db := f.sender.DB
	return source{
		log:          schema.NewTopic(db.Root(), f.hook.Topic).WholeLog(db),
		topic:        f.hook.Topic,
		incarnation:  f.head.Created,
		types:        f.hook.Types,
		latest:       f.latest,
		eventDeleted: f.eventDeleted,
		payloads:     f.sender.Payloads,
		logger:       db.Process().Log,
	}
}
