package topic

import (
	"context"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A numberer moves events from the inbox to the log. The mirror shows whole revisions, so no
// event can turn up later that was committed before one that has been numbered.
type numberer struct {
	leader  *leader
	head    kv.Entry              // as of the last commit
	pending []schema.PendingEvent // in order; what has come since is in the mirror
}

// numberNext commits one segment, and reports whether there was one.
func (n *numberer) numberNext(ctx context.Context) (bool, error) {
	l := n.leader
	if len(n.pending) == 0 {
		if err := n.readInbox(ctx); err != nil || len(n.pending) == 0 {
			return false, err
		}
	}
	numbering, err := l.topic.Number(n.head, n.pending, l.now())
	if err != nil {
		return false, err
	}
	if numbering.Segment.Clock != 0 && !l.warnedOfClock {
		l.warnedOfClock = true
		l.log.Warn("a clock far ahead of this node's has numbered events of the topic: set the nodes' clocks right",
			zap.Time("stored", numbering.Segment.Time.Time()))
	}
	if err := l.commit(ctx, numbering.Write); err != nil {
		return false, err
	}
	n.pending = n.pending[len(numbering.Segment.Events):]
	n.head = numbering.HeadAt(l.written)
	return true, nil
}

// readInbox waits until the mirror shows the last numbering, so that no event is taken twice.
func (n *numberer) readInbox(ctx context.Context) error {
	l := n.leader
	if err := l.Mirror.Feed.Expect(ctx, n.head.Modified); err != nil {
		return err
	}
	head, inbox := l.Mirror.Inbox(l.topic.Name)
	pending, corrupt := l.topic.DecodeInbox(inbox)
	if corrupt != nil {
		l.log.Error("an event has lost its type", zap.Error(corrupt))
	}
	n.head = head
	n.pending = pending
	return nil
}
