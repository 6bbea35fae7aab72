package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// archive is the judge's memory for G18.
type archive struct {
	lives map[life]Change // the last record of each job
	gaps  []gap
}

// A life is one job, through its returns from the archive.
type life struct {
	key         string
	incarnation int64
}

type gap struct {
	Queue, Topic string
	From, To     int64
}

func newArchive() archive { return archive{lives: map[life]Change{}} }

// archived is the revision up to which etcd has been told that all is archived.
func (j *judge) archived() (position int64, exists bool) {
	state := decode[struct{ Position int64 }](j, j.state["archive"])
	return state.Position, j.state["archive"].Created != 0
}

func (j *judge) isInGap(key string, finished int64) bool {
	return slices.ContainsFunc(j.gaps, func(g gap) bool {
		return g.Queue == strings.Split(key, "/")[1] && g.From <= finished && finished <= g.To
	})
}

// isRecall is true of a put that brings a finished job back from the archive.
func (j *judge) isRecall(c Change) bool {
	if !isJob(c.Key) {
		return false
	}
	is := decode[job](j, c)
	return is.final() && is.Recalled != 0
}

// isPartOfRecall is true of a put that brings back one of such a job's other keys, as a step of a run.
func (j *judge) isPartOfRecall(c Change) bool {
	part := strings.Split(c.Key, "/")
	if c.Created == 0 || part[0] != "jobs" || len(part) < 4 {
		return false
	}
	record := j.put("queues/" + part[1] + "/jobs/" + part[2])
	return record.Created == record.Revision && j.isRecall(record)
}

// leftOnlyIfArchived checks that a job goes only after it is archived, and comes back only as it last was.
func (j *judge) leftOnlyIfArchived(c Change) {
	if dir(c.Key) == "archive/gaps/" {
		j.gaps = append(j.gaps, decode[gap](j, c))
	}
	if !isJob(c.Key) {
		return
	}
	before := j.state[c.Key]
	was := decode[job](j, before)
	is := decode[job](j, c)
	position, exists := j.archived()
	if j.isDeletedByHand(c) {
		return
	}
	if c.Created == 0 {
		mayGo := !exists || before.Revision <= position || was.State != "failed" && j.isInGap(c.Key, was.Finished)
		isKeptAside := len(j.puts(strings.Replace(c.Key, "/jobs/", "/earlier/", 1)+"/")) > 0 // for the archiver, as the next run takes its id
		if !mayGo && !isKeptAside {
			j.violate("G18", "%s left etcd while the archive was at %s", c.Key, str(position))
		}
		return
	}
	own := life{key: c.Key, incarnation: cmp.Or(is.Born, c.Created)}
	if j.isRecall(c) {
		j.Recalled++
		if last := decode[job](j, j.lives[own]); !j.mayHaveEnded(own, is.State, is.Finished) {
			j.violate("G18", "%s came back as %s, and had last been %s", c.Key, fmt.Sprintf("%+v", is), fmt.Sprintf("%+v", last))
		}
	}
	j.lives[own] = c
}

// archiveHasAll compares the archive's rows with the history. It passes over the rows that a restore of etcd has left there.
func (j *judge) archiveHasAll() {
	position, exists := j.archived()
	if exists && position < j.Calm {
		j.Unfinished = append(j.Unfinished, "the archive is behind")
	}
	if slices.ContainsFunc(slices.Collect(maps.Keys(j.dirs)), func(folder string) bool { return strings.Contains(folder, "/earlier/") }) {
		j.Unfinished = append(j.Unfinished, "the archive has yet to take an earlier run")
	}
	if j.Rows == nil {
		return
	}
	rows := map[life]Row{}
	for _, r := range j.Rows {
		own := life{key: r.Key, incarnation: r.Incarnation}
		if _, isDouble := rows[own]; isDouble || j.lives[own].Created == 0 && !j.wasTakenBack(r.Incarnation) {
			j.violate("G18", "the archive has %s twice, or though it never was", r.Key)
		}
		rows[own] = r
	}
	for own, c := range j.lives {
		last := decode[job](j, c)
		row, found := rows[own]
		isDue := last.final() && last.Worker == "" && c.Revision <= position && !j.isInGap(own.key, last.Finished)
		mayBeGone := len(j.said[Deletes][own.key]) > 0 && !found // after a restore, etcd can have it again
		if isDue && !mayBeGone && (!found || !j.mayHaveEnded(own, row.State, row.Finished)) {
			j.violate("G18", "%s ended as %s, and the archive has %s", own.key, fmt.Sprintf("%+v", last), fmt.Sprintf("%+v", row))
		}
	}
	j.archiveHasEvents()
}

// mayHaveEnded is true of a job's last outcome. The archive outlives a restore of etcd, so for a job that has not changed since the backup
// it is also true of an outcome that the restore has taken back.
func (j *judge) mayHaveEnded(own life, state string, finished int64) bool {
	hasIt := func(c Change) bool {
		if c.Key != own.key {
			return false
		}
		is := decode[job](j, c)
		return cmp.Or(is.Born, c.Created) == own.incarnation && is.State == state && is.Finished == finished
	}
	last := j.lives[own]
	return hasIt(last) || last.Revision <= j.Backup && slices.ContainsFunc(j.TakenBack, hasIt)
}

func (j *judge) wasTakenBack(revision int64) bool {
	return j.Backup < revision && revision <= j.Restored
}

func (j *judge) archiveHasEvents() {
	last := decode[struct{ Last int64 }](j, j.state["hooks/topics/"+Topic+"/archived"]).Last
	found := map[int64]bool{}
	for _, r := range j.EventRows {
		if j.wasTakenBack(r.Revision) {
			continue
		}
		if found[r.Number] || r.Number > int64(len(j.log)) || j.log[r.Number-1].ID != r.ID || r.Payload != r.ID {
			j.violate("G18", "the archive has event %s twice, or as another", str(r.Number))
		}
		found[r.Number] = true
	}
	hasGap := slices.ContainsFunc(j.gaps, func(g gap) bool { return g.Topic == Topic })
	if missing := last - int64(len(found)); missing > 0 && !hasGap {
		j.violate("G18", "the archive lacks %s events", str(missing))
	}
}
