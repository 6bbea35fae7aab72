package schema

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// TenantLimits is a tenant's stored settings. Zero means the queue's default for its tenants.
type TenantLimits struct {
	Paused      bool    `json:"paused,omitempty"`
	Weight      int     `json:"weight,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
	Burst       int     `json:"burst,omitempty"`
	MaxBacklog  int     `json:"max_backlog,omitempty"`
	// Declared is the limits as code last gave them.
	Declared Flow `json:"declared,omitzero"`
}

// InQueue returns the limits that apply to the named tenant, given its queue's defaults. A limit
// that is still zero is none. Jobs without a tenant take only the default weight.
func (l TenantLimits) InQueue(name string, defaults TenantLimits) TenantLimits {
	if name == "" {
		defaults = TenantLimits{Weight: defaults.Weight}
	}
	return TenantLimits{
		Paused:      l.Paused,
		Weight:      max(cmp.Or(l.Weight, defaults.Weight), 1),
		Concurrency: cmp.Or(l.Concurrency, defaults.Concurrency),
		Rate:        cmp.Or(l.Rate, defaults.Rate),
		Burst:       max(cmp.Or(l.Burst, defaults.Burst), 1),
		MaxBacklog:  cmp.Or(l.MaxBacklog, defaults.MaxBacklog),
	}
}

// DecodeTenantLimits reads a tenant's settings. Those that are absent or corrupt are zero.
func DecodeTenantLimits(e kv.Entry) (TenantLimits, error) {
	limits, _, err := kv.Decode[TenantLimits](e)
	return limits, err
}

// A StoredTenant is what is stored of a tenant. It is zero for most.
type StoredTenant struct {
	Limits TenantLimits
	// Err says why the settings do not decode. Limits is then zero.
	Err  error
	Full bool
}

// ReadTenant reads a tenant's keys.
func (q Queue) ReadTenant(ctx context.Context, reader *kv.Reader, name string) (StoredTenant, error) {
	found, _, err := reader.GetAll(ctx, q.tenantKey(name), q.tenantFullKey(name))
	if err != nil {
		return StoredTenant{}, err
	}
	limits, corrupt := DecodeTenantLimits(found[0])
	return StoredTenant{Limits: limits, Err: corrupt, Full: found[1].Exists()}, nil
}

// EditTenant reads a tenant's settings, lets change edit them, and commits that. Settings that
// are all zero take no key. It creates the queue if need be.
func (q Queue) EditTenant(ctx context.Context, reader *kv.Reader, committer *kv.Committer, name string, change func(*TenantLimits)) error {
	return kv.RetryOnConflict(ctx, func() error {
		found, _, err := reader.GetAll(ctx, q.tenantKey(name), q.configKey())
		if err != nil {
			return err
		}
		stored := found[0]
		old, unknown, corrupt := kv.Decode[TenantLimits](stored)
		limits := old
		change(&limits)
		if limits == old && corrupt == nil {
			return nil
		}
		w := kv.Write{
			Verb:   "store the settings",
			Guards: []kv.Guard{kv.Modified(stored.Key, stored.Modified), q.Gate().Alive()},
			Ops:    []kv.Op{kv.Encode(stored.Key, limits, unknown)},
		}
		if limits == (TenantLimits{}) {
			w.Ops[0] = kv.Delete(stored.Key)
		}
		if limits.Paused && !old.Paused {
			w = touch(w, found[1])
		}
		_, err = committer.Commit(ctx, w)
		return err
	})
}

// touch has w write the queue's settings again, as they were read. Every assignment compares
// their revision, so none that was planned before w applies after it.
func touch(w kv.Write, config kv.Entry) kv.Write {
	if !config.Exists() {
		config.Value = []byte("{}")
	}
	w.Guards = append(w.Guards, kv.Modified(config.Key, config.Modified))
	w.Ops = append(w.Ops, kv.Op{Key: config.Key, Value: config.Value})
	return w
}

// tenantHasRoom holds unless the leader has marked the tenant as full.
func (q Queue) tenantHasRoom(name string) kv.Guard {
	guard := kv.Absent(q.tenantFullKey(name))
	guard.Explain = func(kv.Entry) error {
		return fmt.Errorf("%w: %q has reached its MaxBacklog in queue %q", ErrTenantFull, name, q.Name)
	}
	return guard
}

// A TenantRate is the state of one tenant's rate limit: the time when its bucket is full again.
type TenantRate struct {
	Tenant string
	Full   stamp.Time
}

// A TenantUpdate is what a leader stores about a tenant, outside any assignment.
type TenantUpdate struct {
	Tenant string
	// Full says whether the tenant is to refuse new jobs.
	Full bool
	// DropRate, unless it is zero, is the revision of a [TenantRate] that no longer limits anything.
	DropRate int64
}

// UpdateTenant is the write of a [TenantUpdate].
func (q Queue) UpdateTenant(u TenantUpdate) kv.Write {
	w := kv.Write{Verb: "update tenant", Name: u.Tenant, Ops: []kv.Op{kv.Delete(q.tenantFullKey(u.Tenant))}}
	if u.Full {
		w.Ops[0] = kv.Op{Key: q.tenantFullKey(u.Tenant)}
	}
	if u.DropRate != 0 {
		w.Guards = []kv.Guard{kv.Modified(q.tenantRateKey(u.Tenant), u.DropRate)}
		w.Ops = append(w.Ops, kv.Delete(q.tenantRateKey(u.Tenant)))
	}
	return w
}
