package check

import (
	"cmp"
	"fmt"
	"strings"
)

// An arrival is where a job or an event stands in etcd's history.
type arrival struct {
	revision int64
	position int
}

// outboxArrivals returns each time that something from the outbox was stored, by its key.
func (j *judge) outboxArrivals() map[string][]arrival {
	const inbox = "hooks/topics/" + Topic + "/inbox/"
	all := map[string][]arrival{}
	for _, c := range j.Changes {
		key := c.Key
		switch {
		case c.Created != c.Revision:
			continue
		case strings.HasPrefix(key, inbox+Outbox+"-"):
			key = "events/" + Topic + "/payloads/" + base(key)
		case !strings.HasPrefix(key, "queues/"+Outbox+"/jobs/"):
			continue
		}
		all[key] = append(all[key], arrival{revision: c.Revision, position: decode[struct{ Pos int }](j, c).Pos})
	}
	return all
}

// committedIsStored is G19.
func (j *judge) committedIsStored() {
	if j.Orders == nil {
		return
	}
	arrivals := j.outboxArrivals()
	last := map[string]arrival{}
	for _, o := range j.Orders {
		stored := arrivals[o.Key]
		delete(arrivals, o.Key)
		if len(stored) == 0 {
			j.Unfinished = append(j.Unfinished, fmt.Sprintf("G19: %s was committed, and is not stored", o.Key))
			continue
		}
		if len(stored) > 1 {
			j.violate("G19", "%s was stored at each of %s", o.Key, fmt.Sprint(stored))
		}
		if before := last[o.Line]; cmp.Or(cmp.Compare(stored[0].revision, before.revision), cmp.Compare(stored[0].position, before.position)) <= 0 {
			j.violate("G19", "%s was stored before an earlier row of line %s", o.Key, o.Line)
		}
		last[o.Line] = stored[0]
	}
	for key := range arrivals {
		j.violate("G19", "%s was stored, and never committed", key)
	}
}
