package check

import (
	"slices"
	"strings"
)

// door is the judge's memory for G17.
type door struct {
	keys map[string]apiKey // all that there have been, by name
}

func newDoor() door { return door{keys: map[string]apiKey{}} }

type apiKey struct {
	Role   string
	Queues []string
}

// mayUseDesk is true of a key with one of some roles, whose scope has that queue.
func (k apiKey) mayUseDesk(roles ...string) bool {
	return slices.Contains(roles, k.Role) && (k.Queues == nil || slices.Contains(k.Queues, Desk))
}

type auditEntry struct{ Actor, Operation, Record, Outcome string }

const deskJobs = "queues/" + Desk + "/jobs/"

// actWasAllowed is G17 for changes. Only the holders of keys cancel or delete the jobs of their queue.
func (j *judge) actWasAllowed(c Change) {
	if name, isKey := strings.CutPrefix(c.Key, "keys/"); isKey && c.Created != 0 {
		j.keys[name] = decode[apiKey](j, c)
	}
	if !strings.HasPrefix(c.Key, deskJobs) {
		return
	}
	was := decode[job](j, j.state[c.Key])
	is := decode[job](j, c)
	switch {
	case is.State == "cancelled" && was.State != "cancelled":
		j.auditedAs(c, "jobs/cancel", "admin", "operator")
	case was.State == "failed" && j.isDeletedByHand(c) && j.writer != "": // a full etcd takes a delete without its lane or its entry
		j.auditedAs(c, "jobs/delete", "admin")
	}
}

// auditedAs checks that a change commits together with its entry, which names a key that may make it.
func (j *judge) auditedAs(c Change, operation string, roles ...string) {
	j.Acts++
	for _, put := range j.puts("audit/") {
		entry := decode[auditEntry](j, put)
		if entry.Operation != operation || entry.Record != base(c.Key) || entry.Outcome != "succeeded" {
			continue
		}
		if j.state["keys/"+entry.Actor].Created == 0 || !j.keys[entry.Actor].mayUseDesk(roles...) {
			j.violate("G17", "%s of %s was made with the key %s, which is revoked or may not", operation, c.Key, entry.Actor)
		}
		return
	}
	j.violate("G17", "%s of %s has no audit entry in its commit", operation, c.Key)
}

// readsWereAllowed is G17 for reads.
func (j *judge) readsWereAllowed() {
	for job, reports := range j.said[SawArguments] {
		for _, r := range reports {
			if !j.keys[r.ID].mayUseDesk("admin", "operator", "producer") {
				j.violate("G17", "the key %s was shown the arguments of %s", r.ID, job)
			}
		}
	}
}
