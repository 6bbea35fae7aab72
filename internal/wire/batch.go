package wire

import (
	"time"

	"github.com/tenure/tenure/scheduler"
)

// A BatchSpec is what a batch is opened or closed with.
type BatchSpec struct {
	Queue           string   `json:"queue"`
	Name            string   `json:"name"`
	Then            *NewJob  `json:"then,omitempty"`
	OnSuccess       *NewJob  `json:"on_success,omitempty"`
	OnFailure       *NewJob  `json:"on_failure,omitempty"`
	CancelOnFailure bool     `json:"cancel_on_failure,omitempty"`
	OpenFor         Duration `json:"open_for,omitempty"`
}

// Options converts it.
func (b BatchSpec) Options() scheduler.BatchOptions {
	return scheduler.BatchOptions{
		Then:            b.Then.followUp(),
		OnSuccess:       b.OnSuccess.followUp(),
		OnFailure:       b.OnFailure.followUp(),
		CancelOnFailure: b.CancelOnFailure,
		OpenFor:         time.Duration(b.OpenFor),
	}
}

// A Batch is one as it stands.
type Batch struct {
	Queue           string               `json:"queue"`
	Name            string               `json:"name"`
	State           scheduler.BatchState `json:"state"`
	Incarnation     int64                `json:"incarnation"`
	Total           int                  `json:"total"`
	Unfinished      int                  `json:"unfinished"`
	Succeeded       int                  `json:"succeeded"`
	Failed          int                  `json:"failed"`
	Cancelled       int                  `json:"cancelled"`
	Expired         int                  `json:"expired"`
	OpenedAt        time.Time            `json:"opened_at,omitzero"`
	ClosedAt        time.Time            `json:"closed_at,omitzero"`
	FinishedAt      time.Time            `json:"finished_at,omitzero"`
	CloseBy         time.Time            `json:"close_by,omitzero"`
	TimedOut        bool                 `json:"timed_out,omitempty"`
	CancelOnFailure bool                 `json:"cancel_on_failure,omitempty"`
	Problem         string               `json:"problem,omitempty"`
}

// BatchesOf converts batches.
func BatchesOf(infos []scheduler.BatchInfo) []Batch {
	batches := make([]Batch, len(infos))
	for i, info := range infos {
		batches[i] = Batch(info)
	}
	return batches
}
