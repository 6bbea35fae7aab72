package check

import (
	"fmt"
	"strings"
)

const batchDir = "queues/" + Mixed + "/batches/"

// batches is the judge's memory for G12.
type batches struct {
	members map[string]map[string]job // by batch, and then by key
}

func newBatches() batches { return batches{members: map[string]map[string]job{}} }

type batch struct {
	State   string
	Counted struct{ Succeeded int }
}

func (b batch) ended() bool { return b.State != "" && b.State != "open" && b.State != "closed" }

// batchMovedRightly is G12. The load retries no batch, and gives each one that it opens a follow-up.
func (j *judge) batchMovedRightly(c Change) {
	switch {
	case c.Created == 0:
	case dir(c.Key) == batchDir && decode[batch](j, c).ended():
		j.batchEndedRightly(c)
	case isJob(c.Key):
		if is := decode[job](j, c); is.Batch != "" {
			j.followMember(c.Key, is)
		}
		name, follows := strings.CutSuffix(base(c.Key), Then)
		if !follows || c.Created != c.Revision {
			return
		}
		ends := j.put(batchDir + name)
		if !decode[batch](j, ends).ended() || len(j.created[c.Key]) > 0 {
			j.violate("G12", "%s was enqueued, but not by its batch's one end", c.Key)
		}
	}
}

func (j *judge) followMember(key string, is job) {
	if !is.final() && decode[batch](j, j.state[batchDir+is.Batch]).ended() {
		j.violate("G12", "%s is unfinished in a batch that has ended", key)
	}
	if j.members[is.Batch] == nil {
		j.members[is.Batch] = map[string]job{}
	}
	j.members[is.Batch][key] = is
}

func (j *judge) batchEndedRightly(c Change) {
	j.Batches++
	name := base(c.Key)
	if was := decode[batch](j, j.state[c.Key]); was.State != "closed" {
		j.violate("G12", "batch %s ended while it was %s", name, was.State)
	}
	succeeded := 0
	for key, member := range j.members[name] {
		if !member.final() {
			j.violate("G12", "batch %s ended before %s", name, key)
		}
		if member.State == "succeeded" {
			succeeded++
		}
	}
	is := decode[batch](j, c)
	if is.Counted.Succeeded != succeeded || is.State == "succeeded" && succeeded != len(j.members[name]) {
		j.violate("G12", "batch %s ended as %s", name, fmt.Sprintf("%+v, but %d of %d succeeded", is, succeeded, len(j.members[name])))
	}
	hasFollowUp := j.state["batches/"+Mixed+"/"+name+"/then"].Created != 0
	if hasFollowUp && j.put(runKey(name+Then)).Created == 0 {
		j.violate("G12", "batch %s ended without its follow-up", name)
	}
}

func (j *judge) batchesEnded() {
	for key := range j.dirs[batchDir] {
		if is := decode[batch](j, j.state[key]); !is.ended() {
			j.Unfinished = append(j.Unfinished, key+" is "+is.State)
		}
	}
}
