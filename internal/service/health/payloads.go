package health

import (
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/payloads"
)

// Payloads judges how they are stored. It has no finding if all is well, and the store has only its defaults.
func Payloads(s payloads.Status) []api.Finding {
	r := report{subject: "payloads"}
	for _, lack := range s.Lacks {
		r.add(api.Warning, lack, "work that needs it waits for a process that has it, and loses no attempt")
	}
	if s.Full {
		r.add(api.Problem, "those of unfinished work take half of the archive's size, so new large payloads are refused",
			"let that work drain, raise --archive-max-bytes, or use --blobs")
	}
	if s.Problem != "" {
		r.add(api.Warning, "blobs that nothing names are not being collected: "+s.Problem, "give the processes the rights to list and to delete blobs")
	}
	switch {
	case s.DataKeys > 0 && !s.Required:
		r.add(api.Warning, "the store has a master key, and still takes work in the clear from a process without that",
			"once every process has the key, start one without --allow-clear-payloads")
	case s.DataKeys > 0:
		return OrFine(r.findings, r.subject, "they are encrypted")
	case s.Place == payloads.InBlobs:
		return OrFine(r.findings, r.subject, "the place for large ones answers")
	}
	return r.findings
}
