package tables

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/kv"
)

// ErrFenced means that another term has taken the outbox, or that its database has been restored.
var ErrFenced = errors.New("the outbox has another holder, or has been restored")

// silence is how long an outbox must have gone without its holder before a restored cluster takes it.
const silence = 5 * time.Second

var errInUse = fmt.Errorf("another cluster is relaying it, and one of the two was restored from the other; "+
	"this one takes it over once the other has been stopped for %v", silence)

// A Holder is one term of a relay. Each of its transactions checks that it still holds. It is not safe for concurrent use.
type Holder struct {
	// Stored is the ticket up to which etcd has had the rows. Its owner keeps that up to date.
	Stored int64
	// Pruned is the ticket up to which rows had been deleted when the term began.
	Pruned int64
	// Reached is the most that Stored had ever been then. A row within that is relayed for the second time.
	Reached int64

	db         *sql.DB
	name       string
	lastTicket int64
}

// Claim shuts out every earlier holder.
func Claim(ctx context.Context, db *sql.DB, cluster string) (*Holder, error) {
	h := &Holder{db: db, name: kv.Nonce()}
	err := transact(ctx, db, func(t *tx) {
		var inUse bool
		t.queryOne(params{&h.lastTicket, &h.Stored, &h.Pruned, &h.Reached, &inUse}, `
			SELECT last_ticket, stored, pruned, reached,
				coalesce(cluster <> $1 AND seen BETWEEN now() - make_interval(secs => $2) AND clock_timestamp(), false)
			FROM tenure.relay FOR UPDATE`, cluster, silence.Seconds())
		if inUse {
			t.fail(errInUse)
		}
		t.exec("UPDATE tenure.relay SET holder = $1, cluster = $2, seen = now()", h.name, cluster)
	})
	return h, err
}

// Follow takes in the position that etcd has. It reports whether that is beyond the database's tickets, which have then been restored.
func (h *Holder) Follow(ctx context.Context, position int64) (wasRestored bool, _ error) {
	known := h.Stored
	h.Stored = position
	if position <= h.lastTicket {
		return false, nil
	}
	// The last rows with tickets may have been held since, and so were not stored. The tickets up to the position must not be given again.
	return true, h.write(ctx, position-h.lastTicket, func(t *tx) {
		t.exec("UPDATE tenure.outbox SET ticket = 0 WHERE ticket > $1", known)
	})
}

// write is a transaction under the holder's fence, which may give out so many tickets.
func (h *Holder) write(ctx context.Context, tickets int64, do func(*tx)) error {
	err := transact(ctx, h.db, func(t *tx) {
		const fence = `
			UPDATE tenure.relay SET last_ticket = last_ticket + $1, stored = $2, reached = greatest(reached, $2), seen = now()
			WHERE holder = $3 AND last_ticket = $4`
		if t.exec(fence, tickets, h.Stored, h.name, h.lastTicket) != 1 {
			t.fail(ErrFenced)
		}
		do(t)
	})
	if err == nil {
		h.lastTicket += tickets
	}
	return err
}
