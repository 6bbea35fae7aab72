package wire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/scheduler"
)

// A Weight is a tenant's. Zero stands for none given, and so cannot be written.
type Weight int

// Check refuses a weight that was written, and is too low.
func (w Weight) Check() error {
	if w < 1 {
		return check.Invalid(fmt.Errorf("weight is %d, and must be at least 1: to stop a tenant, pause it", w))
	}
	return nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (w *Weight) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, (*int)(w)); err != nil {
		return fmt.Errorf("weight: %w", err)
	}
	return w.Check()
}

// TenantSpec is a tenant's settings.
type TenantSpec struct {
	Name        string  `json:"name"`
	Queue       string  `json:"queue"`
	Weight      Weight  `json:"weight,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
	Burst       int     `json:"burst,omitempty"`
	MaxBacklog  int     `json:"max_backlog,omitempty"`
}

// Config converts them.
func (t TenantSpec) Config() scheduler.TenantConfig {
	return scheduler.TenantConfig{
		Weight:      int(t.Weight),
		Concurrency: t.Concurrency,
		Rate:        t.Rate,
		Burst:       t.Burst,
		MaxBacklog:  t.MaxBacklog,
	}
}

// TenantSpecOf is the inverse of [TenantSpec.Config].
func TenantSpecOf(t scheduler.TenantInfo) TenantSpec {
	c := t.Config
	return TenantSpec{
		Name:        t.Name,
		Queue:       t.Queue,
		Weight:      Weight(c.Weight),
		Concurrency: c.Concurrency,
		Rate:        c.Rate,
		Burst:       c.Burst,
		MaxBacklog:  c.MaxBacklog,
	}
}

// A Tenant is one as it stands.
type Tenant struct {
	TenantSpec
	Paused     bool      `json:"paused"`
	Full       bool      `json:"full"`
	Backlog    int       `json:"backlog"` // all its jobs without an outcome
	Scheduled  int       `json:"scheduled"`
	Waiting    int       `json:"waiting"`
	Ready      int       `json:"ready"`
	Running    int       `json:"running"`
	Share      float64   `json:"share"`
	ReadySince time.Time `json:"ready_since,omitzero"`
	OldestWait Duration  `json:"oldest_wait"`
	Corrupt    string    `json:"corrupt,omitempty"`
}

// TenantOf converts a status.
func TenantOf(s *scheduler.TenantStatus) Tenant {
	t := Tenant{
		TenantSpec: TenantSpecOf(s.Info),
		Paused:     s.Info.Paused,
		Full:       s.Info.Full,
		Backlog:    s.Backlog(),
		Scheduled:  s.Scheduled,
		Waiting:    s.Waiting,
		Ready:      s.Ready,
		Running:    s.Running,
		Share:      s.Share,
		ReadySince: s.ReadySince,
		Corrupt:    problem(s.Err),
	}
	if !s.ReadySince.IsZero() {
		t.OldestWait = Duration(max(time.Since(s.ReadySince), 0).Round(time.Millisecond))
	}
	return t
}

// TenantsOf converts statuses.
func TenantsOf(statuses []scheduler.TenantStatus) []Tenant {
	tenants := make([]Tenant, len(statuses))
	for i := range statuses {
		tenants[i] = TenantOf(&statuses[i])
	}
	return tenants
}
