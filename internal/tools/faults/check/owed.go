package check

import "strings"

// isDeletedByHand is true of the delete of a job that someone has asked to delete.
func (j *judge) isDeletedByHand(c Change) bool {
	return c.Created == 0 && len(j.said[Deletes][c.Key]) > 0
}

// nothingOwedWasDropped is G15. With an archive, G18 judges what leaves etcd.
func (j *judge) nothingOwedWasDropped(c Change) {
	if _, hasArchive := j.archived(); hasArchive {
		return
	}
	switch {
	case c.Created == 0 && strings.HasPrefix(c.Key, deskJobs):
		if decode[job](j, j.state[c.Key]).State == "failed" && !j.isDeletedByHand(c) {
			j.violate("G15", "the dead letter %s was dropped", c.Key)
		}
	case c.Key == "hooks/topics/"+Topic+"/tail":
		j.trimWasForTheCap(c)
	}
}

// trimWasForTheCap relies on the webhook [Dead], which needs every event from its cursor on. At the cap a topic keeps nine tenths.
func (j *judge) trimWasForTheCap(c Change) {
	const leastKept = MaxEvents*9/10 - 1
	trimmed := decode[struct{ Trimmed int64 }](j, c).Trimmed
	start := decode[struct{ Start int64 }](j, j.state["hooks/webhooks/"+Dead+"/cursor"]).Start
	if kept := int64(len(j.log)) - trimmed; trimmed >= max(start, 1) && kept < leastKept {
		j.violate("G15", "events that a webhook needs were trimmed, up to %s of %s", str(trimmed), str(int64(len(j.log))))
	}
}
