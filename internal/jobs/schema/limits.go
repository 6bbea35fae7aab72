package schema

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tenure/tenure/internal/gate"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

// Limits is a queue's stored configuration. Zero means the default.
type Limits struct {
	Paused      bool          `json:"paused,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	Rate        float64       `json:"rate,omitempty"`
	Burst       int           `json:"burst,omitempty"`
	MaxBacklog  int           `json:"max_backlog,omitempty"`
	Succeeded   Retention     `json:"succeeded,omitzero"`
	Failed      Retention     `json:"failed,omitzero"`
	Dedup       time.Duration `json:"dedup,omitempty"`
	// Tenants is the defaults of the queue's tenants. It is never paused.
	Tenants TenantLimits `json:"tenants,omitzero"`
}

// Retention says for how long finished jobs are kept, how many, and how many bytes of them.
type Retention struct {
	Age   time.Duration `json:"age,omitempty"`
	Count int           `json:"count,omitempty"`
	Bytes int64         `json:"bytes,omitempty"`
}

// WithDefaults fills in what is zero.
func (l Limits) WithDefaults() Limits {
	l.Concurrency = cmp.Or(l.Concurrency, math.MaxInt)
	l.Burst = max(l.Burst, 1)
	l.MaxBacklog = cmp.Or(l.MaxBacklog, 1_000_000)
	l.Dedup = cmp.Or(l.Dedup, time.Hour)
	l.Succeeded = l.Succeeded.withDefaults(24 * time.Hour)
	l.Failed = l.Failed.withDefaults(14 * 24 * time.Hour)
	return l
}

func (r Retention) withDefaults(age time.Duration) Retention {
	return Retention{Age: cmp.Or(r.Age, age), Count: cmp.Or(r.Count, 100_000), Bytes: cmp.Or(r.Bytes, 128<<20)}
}

// ReadLimits reads the queue's settings. If they do not decode, it returns zero limits and an
// error that matches [kv.ErrCorrupt].
func (q Queue) ReadLimits(ctx context.Context, reader *kv.Reader) (Limits, error) {
	stored, _, err := reader.Get(ctx, q.configKey())
	if err != nil {
		return Limits{}, err
	}
	return DecodeLimits(stored)
}

// DecodeLimits reads a queue's settings. Those that are absent or corrupt are zero.
func DecodeLimits(e kv.Entry) (Limits, error) {
	limits, _, err := kv.Decode[Limits](e)
	return limits, err
}

// DecodeRate reads the stored [Assignment.Rate].
func DecodeRate(e kv.Entry) (stamp.Time, error) {
	rate, _, err := kv.Decode[stamp.Time](e)
	return rate, err
}

// EditLimits reads the queue's settings, lets change edit them, and commits that. It creates
// the queue if need be.
func (q Queue) EditLimits(ctx context.Context, reader *kv.Reader, committer *kv.Committer, change func(*Limits)) error {
	return kv.Edit(ctx, reader, committer, q.configKey(), change, q.Gate().Alive())
}

// SetFull is the write that closes the gate, which was read as g, or opens it again.
func SetFull(g gate.Gate, full bool) kv.Write {
	if full {
		return g.Set(gate.Full("has reached its MaxBacklog"))
	}
	return g.Set(gate.Open)
}
