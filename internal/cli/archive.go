package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/service/health"
)

func (a *app) archiveCommand() *cobra.Command {
	return group("archive", "Inspect the archive, which keeps history",
		get(a, "status", api.ArchiveStatus, archiveFacts),
		call(a, "detach", api.ArchiveDetach, func(api.Detachment, api.Nothing) error { return a.done("archive", "detached") }))
}

func archiveFacts(s api.Archive) []fact {
	all := []fact{{name: "database", value: "none"}}
	if s.Database != "" {
		all = []fact{
			{name: "database", value: s.Database},
			{name: "node", value: s.Node},
			{name: "lag", value: s.Lag.String()},
			{name: "revision", value: number(s.Revision)},
			{name: "size", value: fmt.Sprintf("%d of %d MiB", s.Bytes>>20, s.MaxBytes>>20)},
			{name: "problem", value: s.Problem},
		}
	}
	if s.Full {
		all = append(all, fact{name: "full", value: "dead letters and events that are still needed take up all of it"})
	}
	if s.OnOneMember {
		all = append(all, fact{name: "on one member", value: "no more dead letters or needed events leave etcd"})
	}
	for _, gap := range s.Gaps {
		all = append(all, fact{name: "lacks", value: health.Lack(gap)})
	}
	return all
}
