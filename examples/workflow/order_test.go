package main

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
	"github.com/tenure/tenure/workflow/workflowtest"
)

func TestAnOrderThatNeverShipsIsRefunded(t *testing.T) {
	s := &shop{ledger: store.NewCollection[int](nil, "ledger"), cards: &cards{}}
	result := workflowtest.Run(t.Context(), fulfil, s.fulfil, Order{ID: "o-1"})
	if !errors.Is(result.Err, workflow.ErrTimeout) || !slices.Equal(result.Steps, []string{"charge", "pack", "refund"}) {
		t.Fatal(result.Err, result.Steps)
	}
}

func TestAnOrderShips(t *testing.T) {
	s := &shop{ledger: store.NewCollection[int](nil, "ledger"), cards: &cards{}}
	result := workflowtest.Run(t.Context(), fulfil, s.fulfil, Order{ID: "o-1"}, workflowtest.Send(3*time.Hour, shipped, "DHL-7"))
	if result.Value.Tracking != "DHL-7" || s.cards.charges.Load() != 1 {
		t.Fatal(result)
	}
}
