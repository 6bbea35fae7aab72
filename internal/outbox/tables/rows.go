package tables

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/outbox"
)

// A Row is a job, an event or a signal that a transaction has committed.
type Row struct {
	ID, Ticket int64
	Created    stamp.Time
	Sort       outbox.Sort
	// Request is the JSON of the API. If Sealed is set, that is the whole request, and this has no content.
	Request, Sealed []byte
	// GeneratedID is set if the request has no id.
	GeneratedID string
	// Met is the id of the job or the event that it was a duplicate of, when it was last relayed.
	Met string
	// FromGo says that a job has the defaults of its kind already.
	FromGo bool
}

// Add is the statement by which Go adds a row. Its parameters are the sort, the request, that request encrypted or NULL, the generated
// id and the owner. It adds nothing if the request should have been encrypted.
const Add = `
	INSERT INTO tenure.outbox (from_go, sort, request, sealed, generated_id, owner)
	SELECT true, $1::text, $2::text, nullif($3::bytea, ''), nullif($4::text, ''), nullif($5::text, '')
	FROM tenure.setup WHERE length($3::bytea) > 0 OR NOT encrypts`

// OwnedByTenant is the owner of a tenant's rows, and empty for no tenant.
func OwnedByTenant(name string) string {
	if name == "" {
		return ""
	}
	return asText("tenant " + name)
}

// OwnedByTopic is the owner of a topic's rows.
func OwnedByTopic(name string) string { return asText("topic " + name) }

// asText is any string as PostgreSQL takes it.
func asText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// The most that is read at once. One row can be larger.
const (
	BatchRows  = 1000
	batchBytes = 32 << 20
)

const (
	rowSize = "octet_length(request) + coalesce(octet_length(sealed), 0)"
	// createdMicros is exact also before PostgreSQL 14, where extract gives a float.
	createdMicros = "round(extract(epoch FROM created) * 1000000)::bigint"
	returningRows = " RETURNING id, ticket, " + createdMicros + ", sort, request, sealed, coalesce(generated_id, ''), coalesce(met, ''), from_go"
)

func rowColumns(r *Row) params {
	return params{&r.ID, &r.Ticket, &r.Created, &r.Sort, &r.Request, &r.Sealed, &r.GeneratedID, &r.Met, &r.FromGo}
}

func inOrder(rows []Row) []Row {
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Ticket, b.Ticket) })
	return rows
}

// HasWaiting reports whether [Holder.Take] would find a row. It writes nothing.
func (h *Holder) HasWaiting(ctx context.Context) (found bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := h.db.QueryRowContext(ctx, "SELECT (SELECT min(id) FROM tenure.outbox WHERE ticket = 0) IS NOT NULL").Scan(&found)
	return found, err
}

// Take gives the next tickets to the first rows that wait. It goes by their state, since transactions do not commit in the order of their rows.
func (h *Holder) Take(ctx context.Context) (rows []Row, _ error) {
	// width_bucket is a row's place in a sorted array. A join would depend on the table's statistics.
	const take = `
		WITH first AS (SELECT id, ` + rowSize + ` AS size FROM tenure.outbox WHERE ticket = 0 ORDER BY id LIMIT $2),
		summed AS (SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM first),
		chosen AS (SELECT array_agg(id ORDER BY id) AS ids FROM summed WHERE before < $3)
		UPDATE tenure.outbox SET ticket = $1::bigint + width_bucket(id, (SELECT ids FROM chosen)), taken = now()
		WHERE ticket = 0 AND id = ANY ((SELECT ids FROM chosen)::bigint[])` + returningRows
	err := h.write(ctx, BatchRows, func(t *tx) { rows = query(t, rowColumns, take, h.lastTicket, BatchRows, batchBytes) })
	return inOrder(rows), err
}

// TakeAgain returns the first rows that have tickets, and that etcd has not had.
func (h *Holder) TakeAgain(ctx context.Context) (rows []Row, _ error) {
	const take = `
		WITH first AS (SELECT ticket, ` + rowSize + ` AS size FROM tenure.outbox WHERE ticket > $1 ORDER BY ticket LIMIT $2),
		summed AS (SELECT ticket, sum(size) OVER (ORDER BY ticket) - size AS before FROM first)
		UPDATE tenure.outbox SET taken = now()
		WHERE ticket > $1 AND ticket <= (SELECT max(ticket) FROM summed WHERE before < $3)` + returningRows
	err := h.write(ctx, 0, func(t *tx) { rows = query(t, rowColumns, take, h.Stored, BatchRows, batchBytes) })
	return inOrder(rows), err
}

// An Aside takes a row's ticket away. With a hold the row is held, and otherwise refused.
type Aside struct {
	Ticket   int64  `json:"ticket"`
	Problem  string `json:"problem,omitempty"`
	Hold     string `json:"hold,omitempty"`
	OrderKey string `json:"order_key,omitempty"`
	RunKey   string `json:"run_key,omitempty"`
}

// SetAside must succeed before etcd's position passes those rows.
func (h *Holder) SetAside(ctx context.Context, rows []Aside) error {
	byTicket := map[int64]Aside{}
	for _, row := range rows {
		row.Problem = asText(row.Problem)
		byTicket[row.Ticket] = row
	}
	return h.write(ctx, 0, func(t *tx) {
		t.exec(`
			WITH given AS MATERIALIZED (SELECT $1::text::jsonb AS by_ticket)
			UPDATE tenure.outbox o SET (ticket, problem, hold, order_key, run_key) = (
				SELECT CASE WHEN a.hold IS NULL THEN -2 ELSE -1 END, a.problem, a.hold, a.order_key, a.run_key
				FROM given, jsonb_to_record(by_ticket -> o.ticket::text) AS a (problem text, hold text, order_key text, run_key text))
			WHERE ticket = ANY (ARRAY(SELECT jsonb_object_keys(by_ticket)::bigint FROM given))`, asJSON(byTicket))
	})
}

// SetMet stores [Row.Met], by ticket.
func (h *Holder) SetMet(ctx context.Context, ids map[int64]string) error {
	for ticket, id := range ids {
		ids[ticket] = asText(id)
	}
	return h.write(ctx, 0, func(t *tx) {
		t.exec(`
			WITH given AS MATERIALIZED (SELECT $1::text::jsonb AS by_ticket)
			UPDATE tenure.outbox SET met = (SELECT by_ticket ->> ticket::text FROM given)
			WHERE ticket = ANY (ARRAY(SELECT jsonb_object_keys(by_ticket)::bigint FROM given))`, asJSON(ids))
	})
}

func asJSON[T any](value T) string {
	data, _ := lossless.Encode(value, nil) // it has only strings and numbers
	return string(data)
}

// A Head is the first held row that has some key, as its hold or as one of its own.
type Head struct {
	Key  string
	Row  int64
	Hold string
}

// Heads returns those of the keys that have one.
func (h *Holder) Heads(ctx context.Context, keys []string) (heads []Head, _ error) {
	err := transact(ctx, h.db, func(t *tx) {
		heads = query(t, func(h *Head) params { return params{&h.Key, &h.Row, &h.Hold} }, `
			SELECT key, id, hold FROM jsonb_array_elements_text($1::text::jsonb) key, LATERAL (
				(SELECT id, hold FROM tenure.outbox WHERE hold = key ORDER BY id LIMIT 1) UNION ALL
				(SELECT id, hold FROM tenure.outbox WHERE order_key = key ORDER BY id LIMIT 1) UNION ALL
				(SELECT id, hold FROM tenure.outbox WHERE run_key = key ORDER BY id LIMIT 1)) head`, asJSON(keys))
	})
	return heads, err
}

// Holds returns those that have rows.
func (h *Holder) Holds(ctx context.Context) (holds []string, _ error) {
	err := transact(ctx, h.db, func(t *tx) {
		holds = query(t, alone[string], `
			WITH RECURSIVE found (hold) AS (
				SELECT min(hold) FROM tenure.outbox
				UNION ALL SELECT (SELECT min(hold) FROM tenure.outbox WHERE hold > found.hold) FROM found WHERE hold IS NOT NULL)
			SELECT hold FROM found WHERE hold IS NOT NULL`)
	})
	return holds, err
}

const backToWaiting = "UPDATE tenure.outbox SET ticket = 0, problem = NULL, hold = NULL, order_key = NULL, run_key = NULL"

// Release has the first rows of a hold wait again.
func (h *Holder) Release(ctx context.Context, hold string, most int) (released int64, _ error) {
	err := h.write(ctx, 0, func(t *tx) {
		released = t.exec(backToWaiting+" WHERE ctid = ANY (ARRAY(SELECT ctid FROM tenure.outbox WHERE hold = $1 ORDER BY id LIMIT $2))", hold, most)
	})
	return released, err
}
