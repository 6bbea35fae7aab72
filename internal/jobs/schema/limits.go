package schema

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/gate"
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
	Cancelled   Retention     `json:"cancelled,omitzero"` // and expired
	Dedup       time.Duration `json:"dedup,omitempty"`
	// MaxDeadLetters and MaxDeadLetterBytes are the cap: see [DeadLetters].
	MaxDeadLetters     int   `json:"max_dead_letters,omitempty"`
	MaxDeadLetterBytes int64 `json:"max_dead_letter_bytes,omitempty"`
	// ArchiveFor is how long the archive keeps what has finished. Zero is the archive's own default.
	ArchiveFor time.Duration `json:"archive_for,omitempty"`

	// Declared is the queue's own limits, as code last gave them.
	Declared Flow `json:"declared,omitzero"`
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
	l.Succeeded = l.Succeeded.Or(Retention{Age: l.atMost(24 * time.Hour), Count: 100_000, Bytes: 128 << 20})
	l.Cancelled = l.Cancelled.Or(l.Failed).Or(Retention{Age: l.atMost(14 * 24 * time.Hour), Count: 100_000, Bytes: 128 << 20})
	// A retention by count or by size already bounds the dead letters, and so takes the place of that cap.
	if l.MaxDeadLetters == 0 && l.Failed.Count == 0 {
		l.MaxDeadLetters = 100_000
	}
	if l.MaxDeadLetterBytes == 0 && l.Failed.Bytes == 0 {
		l.MaxDeadLetterBytes = 256 << 20
	}
	return l
}

// atMost keeps a default age within what a person has set for the archive.
func (l *Limits) atMost(age time.Duration) time.Duration { return min(age, cmp.Or(l.ArchiveFor, age)) }

// FailedInEtcd is how many dead letters stay in etcd once the archive has them: a day's, and a tenth of their cap. The limits must
// have their defaults.
func (l *Limits) FailedInEtcd() Retention {
	tenth := Retention{Age: 24 * time.Hour, Count: (l.MaxDeadLetters + 9) / 10, Bytes: (l.MaxDeadLetterBytes + 9) / 10}
	return l.Failed.Or(tenth)
}

// Or fills in what is zero from another retention. What is still zero then is no limit.
func (r Retention) Or(other Retention) Retention {
	return Retention{Age: cmp.Or(r.Age, other.Age), Count: cmp.Or(r.Count, other.Count), Bytes: cmp.Or(r.Bytes, other.Bytes)}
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

// A Fullness says why a whole queue refuses jobs. It is empty for one that takes them.
type Fullness string

// The reasons, as they stand in the queue's gate.
const (
	FullOfBacklog     Fullness = "has reached its MaxBacklog"
	FullOfDeadLetters Fullness = `has too many dead letters: retry or purge them, as "tenure jobs dead-letters" shows, or raise its MaxDeadLetters`
)

// FullnessOf reads a queue's gate.
func FullnessOf(g gate.Gate) Fullness {
	why, _ := strings.CutPrefix(g.Value, gate.Full(""))
	if !g.IsFull() {
		return ""
	}
	return Fullness(why)
}

// SetFull is the write that closes the gate, which was read as g, or opens it again.
func SetFull(g gate.Gate, why Fullness) kv.Write {
	if why == "" {
		return g.Set(gate.Open)
	}
	return g.Set(gate.Full(string(why)))
}
