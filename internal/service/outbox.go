package service

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/store"
)

func (s *Service) addOutbox() {
	handle(s, api.OutboxStatus, func(ctx context.Context, _ api.Nothing) ([]api.Outbox, error) { return s.examiner().Outboxes(ctx) })
	handle(s, api.OutboxRetry, func(ctx context.Context, rows api.RefusedRows) (api.Count, error) {
		return s.orderRefused(ctx, rows, outbox.Retry, false)
	})
	handle(s, api.OutboxDelete, func(ctx context.Context, d api.RowsDeletion) (api.Count, error) {
		return s.orderRefused(ctx, d.RefusedRows, outbox.Delete, d.Force)
	})
	act(s, api.OutboxForget, s.forgetOutbox)
}

func (s *Service) findOutbox(ctx context.Context, n api.OutboxName) (outbox.Status, error) {
	all, err := outbox.ReadStatuses(ctx, s.db)
	found := slices.DeleteFunc(all, func(status outbox.Status) bool { return n.ID != "" && status.ID != n.ID })
	switch {
	case err != nil:
		return outbox.Status{}, err
	case len(found) == 0:
		return outbox.Status{}, fmt.Errorf(`the outbox is %w: "tenure outbox status" shows those that have had a relay`, store.ErrNotFound)
	case len(found) > 1:
		return outbox.Status{}, check.Refuse("the store has several outboxes, so give the ID of one")
	}
	return found[0], nil
}

// orderPatience is how long a relay has to carry out an order.
const orderPatience = 30 * time.Second

func (s *Service) orderRefused(ctx context.Context, rows api.RefusedRows, do outbox.Act, isForced bool) (api.Count, error) {
	if rows.All == (rows.Row != 0) {
		return api.Count{}, check.Refuse("give either Row or All")
	}
	status, err := s.findOutbox(ctx, rows.OutboxName)
	if err != nil {
		return api.Count{}, err
	}
	order := outbox.Order{Do: do, First: rows.Row, Last: rows.Row}
	switch {
	case rows.All && do == outbox.Delete && !isForced:
		return api.Count{}, hasWork(fmt.Sprintf("%d rows that transactions have committed would never be stored", status.Refused))
	case rows.All && do == outbox.Delete:
		order.Last = status.LastRefused // and none that nobody can have seen
	case rows.All:
		order.Last = math.MaxInt64
	case do == outbox.Delete && isForced:
		order.Do = outbox.DeleteHeld
	}
	count, err := outbox.Ask(ctx, s.db, status, order, orderPatience)
	if err == nil && count == 0 && !rows.All {
		err = fmt.Errorf("row %d is %w among those that are refused; to delete one that is held, give Force", rows.Row, store.ErrNotFound)
	}
	return api.Count{Count: count}, err
}

func (s *Service) forgetOutbox(ctx context.Context, n api.OutboxName) error {
	status, err := s.findOutbox(ctx, n)
	if err != nil {
		return err
	}
	if !status.IsStale(stamp.Now()) {
		return &api.Error{Code: api.InUse, Message: fmt.Sprintf("node %q relays it, or did within the last %v: stop that first", status.Node, 2*outbox.Heartbeat)}
	}
	_, err = s.db.Committer().Commit(ctx, outbox.Forget(s.db.Root(), status.ID))
	return err
}
