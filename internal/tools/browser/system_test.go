package browser

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/webhook"
)

func TestTheClusterAndANodesLeads(t *testing.T) {
	d := openDesk(t)
	d.visit("cluster", "healthyleader", "None has been made")
	Must(server.Backup(Context(t), d.etcd.Client(), filepath.Join(t.TempDir(), "tonight.backup")))(t)
	d.sees("tonight.backup")

	for i := range 60 {
		d.webhook(webhook.Spec{Name: fmt.Sprintf("hook-%02d", i)})
	}
	d.visit("nodes")
	d.click("All that it leads", "")
	d.sees("It leads 61")
	require.NotContains(t, d.text("main"), "hook-59")
	d.click("Next page", "")
	d.sees("hook-59")
}
