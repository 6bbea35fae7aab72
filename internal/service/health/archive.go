package health

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/store"
)

const (
	// An archive that is well says so every ten seconds.
	lagNotice = 30 * time.Second
	lagAlarm  = 15 * time.Minute
	// Gaps are findings for this long, and only the latest few.
	gapNotice      = 7 * 24 * time.Hour
	maxGapFindings = 5
)

func (e Examiner) archive(ctx context.Context) ([]api.Finding, error) {
	status, err := archive.StatusOf(ctx, e.Store)
	if errors.Is(err, store.ErrCorrupt) {
		return []api.Finding{finding(api.Problem, "archive", err.Error(), "start a process that has its database, which stores that anew")}, nil
	}
	return Archive(status, time.Now()), err
}

// Archive judges it.
func Archive(s archive.Status, now time.Time) []api.Finding {
	r := report{subject: "archive"}
	level := api.Warning
	if s.Lag > lagAlarm {
		level = api.Problem
	}
	behind := fmt.Sprintf("it is %s behind, so what finishes waits in etcd", span(s.Lag))
	const ifLost = "; if that is lost for good: tenure archive detach --force"
	switch {
	case s.Problem != "":
		r.add(level, behind+": "+s.Problem, "mend its database, and it catches up by itself"+ifLost)
	case s.Lag > lagNotice:
		r.add(level, behind, fmt.Sprintf(`see that a process runs with its %s database, as "tenure serve --archive" does`, s.Database)+ifLost)
	}
	if s.Full {
		r.add(api.Problem, fmt.Sprintf("dead letters and events that are still needed fill its %d MiB, so it keeps no other history, and no more of those leave etcd", s.MaxBytes>>20),
			"retry or purge the dead letters, and let webhooks catch up; or raise --archive-max-bytes, and give a file room on its disk")
	}
	if s.OnOneMember {
		r.add(api.Warning, "it is a file of one member, and is lost with that; so no more dead letters or needed events leave etcd, though those that have left are only there",
			"start that member with --archive postgres://…, which copies the file, and then the others")
	}
	for _, gap := range s.Gaps[:min(len(s.Gaps), maxGapFindings)] {
		if now.Sub(gap.To) < gapNotice {
			r.add(api.Warning, "it lacks "+Lack(bind.Out[api.Gap](gap)), `nothing brings those back; "tenure archive status" lists all such gaps`)
		}
	}
	if s.Database == "" {
		return OrFine(r.findings, r.subject, "there is none, so history ends when it leaves etcd")
	}
	return OrFine(r.findings, r.subject, fmt.Sprintf("%s, up to date, with %d of %d MiB", s.Database, s.Bytes>>20, s.MaxBytes>>20))
}

// Lack says what a gap is of.
func Lack(g api.Gap) string {
	when := "up to " + g.To.Format(time.RFC3339)
	if !g.From.IsZero() {
		when = "from " + g.From.Format(time.RFC3339) + " " + when
	}
	switch {
	case g.Queue != "":
		return fmt.Sprintf("up to %d finished jobs of queue %q, %s: etcd was near its quota while the archive was behind", g.Count, g.Queue, when)
	case g.Topic != "":
		return fmt.Sprintf("up to %d delivered events of topic %q, %s: etcd was near its quota while the archive was behind", g.Count, g.Topic, when)
	case g.Why == string(archive.Restored):
		return fmt.Sprintf("what left etcd %s: its database has been restored", when)
	}
	return fmt.Sprintf("what left etcd %s: it was detached", when)
}
