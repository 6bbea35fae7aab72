package check

import (
	"cmp"
	"fmt"
	"strings"
)

// topic is the judge's memory for G9.
type topic struct {
	log       []event // by number from 1
	committed int64   // the revision at which the last of them was published
	givenUp   map[string]map[int64]bool
}

type event struct {
	ID          string
	OrderingKey string `json:"ordering_key"`
}

func newTopic() topic { return topic{givenUp: map[string]map[int64]bool{}} }

type cursor struct {
	Next, Saves, Generation int64
	Open                    []struct{ Number int64 }
	Held                    map[string][]int64 // each list starts with its lowest number
}

// floor is the event up to which all are finished.
func (c cursor) floor() int64 {
	first := c.Next
	for _, call := range c.Open {
		first = min(first, call.Number)
	}
	for _, numbers := range c.Held {
		first = min(first, numbers[0])
	}
	return first - 1
}

type spec struct {
	URL                          string
	Parallel, Window, Generation int64
	OrderedByKey                 bool `json:"ordered_by_key"`
}

func webhookOf(folder string) (name string, ok bool) {
	return strings.CutPrefix(strings.TrimSuffix(folder, "/"), "hooks/webhooks/")
}

func (j *judge) cursorOf(webhook string) cursor {
	return decode[cursor](j, j.state["hooks/webhooks/"+webhook+"/cursor"])
}

func (j *judge) specOf(webhook string) spec {
	return decode[spec](j, j.state["hooks/webhooks/"+webhook+"/spec"])
}

const inbox = "hooks/topics/" + Topic + "/inbox/"

// followTopic checks that events are numbered once, in commit order and without gaps.
func (j *judge) followTopic(c Change) {
	switch part := strings.Split(c.Key, "/"); {
	case c.Created == 0:
	case dir(c.Key) == inbox:
		j.Events++
	case dir(c.Key) == "events/"+Topic+"/log/":
		numbered := decode[struct {
			First  int
			Events []event
		}](j, c)
		for i, e := range numbered.Events {
			published := j.state[inbox+e.ID].Created
			if numbered.First+i != len(j.log)+1 || published < max(j.committed, 1) {
				j.violate("G9", "event %s, of revision %s, got number %s", e.ID, str(published), fmt.Sprint(numbered.First+i))
			}
			j.log = append(j.log, e)
			j.committed = published
		}
	case part[0] == "deliveries" && part[2] == "given-up":
		if j.givenUp[part[1]] == nil {
			j.givenUp[part[1]] = map[int64]bool{}
		}
		for run := decode[struct{ First, Last int64 }](j, c); run.First <= run.Last; run.First++ {
			j.givenUp[part[1]][run.First] = true
		}
	case part[0] == "hooks" && part[3] == "cursor" && decode[cursor](j, c).Generation > j.specOf(part[2]).Generation:
		j.violate("G5", "%s names a generation that its webhook has not reached", c.Key)
	}
}

// eventsArrived is G9. Webhooks whose names start with "lasting" take every event.
func (j *judge) eventsArrived() {
	accepted := map[string]map[int64]bool{}
	seen := map[string]map[int64]bool{}
	highest := map[string]int64{}
	for _, a := range j.Arrivals {
		j.callWasRight(a)
		if seen[a.Webhook] == nil {
			accepted[a.Webhook] = map[int64]bool{}
			seen[a.Webhook] = map[int64]bool{}
		}
		// A call that its sender gave up on can still be on its way.
		late := !seen[a.Webhook][a.Number] && a.Number < highest[a.Webhook] && !j.givenUp[a.Webhook][a.Number]
		if late && strings.HasPrefix(a.Webhook, "lasting") && j.specOf(a.Webhook).Parallel <= 1 {
			j.violate("G9", "%s first got event %s after %s", a.Webhook, str(a.Number), str(highest[a.Webhook]))
		}
		seen[a.Webhook][a.Number] = true
		highest[a.Webhook] = max(highest[a.Webhook], a.Number)
		accepted[a.Webhook][a.Number] = accepted[a.Webhook][a.Number] || a.Accepted
	}
	if len(j.log) != j.Events {
		j.Unfinished = append(j.Unfinished, fmt.Sprintf("%d of %d events have a number", len(j.log), j.Events))
	}
	for folder := range j.dirs {
		name, ok := webhookOf(folder)
		if !ok || !strings.HasPrefix(name, "lasting") {
			continue
		}
		floor := j.cursorOf(name).floor()
		for n := int64(1); n <= floor; n++ {
			if !accepted[name][n] && !j.givenUp[name][n] {
				j.violate("G9", "%s passed event %s, which it neither accepted nor gave up", name, str(n))
			}
		}
		if replays := len(j.dirs["deliveries/"+name+"/replays/"]); replays > 0 {
			j.Unfinished = append(j.Unfinished, fmt.Sprintf("%s has %d replays", name, replays))
		}
		if floor < int64(len(j.log)) {
			j.Unfinished = append(j.Unfinished, fmt.Sprintf("%s is at %d of %d", name, floor, len(j.log)))
		}
	}
}

// callWasRight checks one call against the term whose token it bore.
func (j *judge) callWasRight(a Arrival) {
	call := fmt.Sprintf("event %d to %s with token %d", a.Number, a.Webhook, a.Token)
	switch s, spec := j.spells[spellID{election: webhookElection(a.Webhook), token: a.Token}], j.specOf(a.Webhook); {
	case !a.Signed || a.Body != a.ID || a.Number < 1 || a.Number > int64(len(j.log)) || j.log[a.Number-1].ID != a.ID:
		j.violate("G9", "%s was not that event, signed: %s", call, fmt.Sprintf("%+v", a))
	case s == nil:
		j.violate("G1", "%s: that token never led", call)
	case !strings.HasSuffix(s.url, a.Path):
		j.violate("G3", "%s went to %s, which is another incarnation's", call, a.Path)
	case a.Number <= s.from && a.Webhook != Rewound:
		j.violate("G9", "%s repeats what was saved before its term, up to %s", call, str(s.from))
	case strings.HasPrefix(a.Webhook, "lasting") && spec.Parallel <= 1 && a.Number > s.until+cmp.Or(spec.Window, 256):
		j.violate("G9", "%s is more than a window past the last save of its term, %s", call, str(s.until))
	}
}
