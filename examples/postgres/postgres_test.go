package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/sqltest"
)

func TestMain(m *testing.M) { Main(m) }

func TestAnOrderGetsOneInvoice(t *testing.T) {
	db := sqltest.NewWhole(t)
	require.NoError(t, run(Context(t), db.URL))
	require.Equal(t, 1, db.Count(t, "invoices"))
}
