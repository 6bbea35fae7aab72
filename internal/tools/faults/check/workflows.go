package check

import (
	"math"
	"slices"
	"strings"
)

// runs is the judge's memory for G13.
type runs struct {
	recorded map[string][]span // by step
	received map[string]bool   // by the signal's payload, which the load uses once
}

func newRuns() runs { return runs{recorded: map[string][]span{}, received: map[string]bool{}} }

// A span is how long a step's outcome stood: from the revision that recorded it, to the token of the attempt that set it aside.
type span struct{ from, until int64 }

const stillStands = math.MaxInt64

// standing returns the span of a step whose outcome stands, or nil.
func (j *judge) standing(key string) *span {
	spans := j.recorded[key]
	if len(spans) == 0 || spans[len(spans)-1].until != stillStands {
		return nil
	}
	return &spans[len(spans)-1]
}

type step struct {
	Kind, State string
	Seq         int
	TimedOut    bool `json:"timed_out"`
}

type signal struct{ Payload string }

// StepKey is where a step of one of the load's runs is stored.
func StepKey(run, name string) string { return "jobs/" + Mixed + "/" + run + "/~steps/" + name }

func runKey(run string) string   { return "queues/" + Mixed + "/jobs/" + run }
func inboxOf(run string) string  { return "jobs/" + Mixed + "/" + run + "/~inbox/" }
func runOfKey(key string) string { return strings.Split(key, "/")[2] }

// isSignal is false of the end of a child, which comes to the inbox too.
func isSignal(key string) bool {
	return strings.HasSuffix(dir(key), "/~inbox/") && !strings.HasPrefix(base(key), "tenure:")
}

// runMovedRightly is G13.
func (j *judge) runMovedRightly(c Change) {
	switch folder := dir(c.Key); {
	case j.isPartOfRecall(c):
	case c.Created == 0:
		if isSignal(c.Key) {
			j.signalWasNotLost(c)
		}
	case strings.HasSuffix(c.Key, "/~steps/tenure:notes"):
		j.followNotes(c)
	case strings.HasSuffix(folder, "/~steps/"):
		j.stepIsNew(c)
	case folder == "records/effects/":
		part := strings.Split(base(c.Key), ":")
		if !slices.ContainsFunc(j.puts(StepKey(part[0], part[1])), func(s Change) bool { return decode[step](j, s).State == "succeeded" }) {
			j.violate("G13", "%s was staged, and written without its step's result", c.Key)
		}
	case folder == "records/signals/":
		isIt := func(put Change) bool {
			return isSignal(put.Key) && decode[signal](j, put).Payload == base(c.Key)
		}
		if !slices.ContainsFunc(j.puts("jobs/"), isIt) {
			j.violate("G13", "signal %s was acknowledged, and is in no inbox", base(c.Key))
		}
	case isJob(c.Key):
		was := decode[job](j, j.state[c.Key])
		if is := decode[job](j, c); is.Kind == "order" && is.final() && !was.final() {
			j.Runs++
		}
	}
}

// followNotes sees which steps a retry sets aside.
func (j *judge) followNotes(c Change) {
	run := runKey(runOfKey(c.Key))
	void := decode[struct{ Notes struct{ Void []int } }](j, c).Notes.Void
	if len(void) > 0 && j.reruns[run] == 0 {
		j.violate("G13", "%s had steps set aside without a retry", run)
	}
	for key := range j.dirs[dir(c.Key)] {
		if stood := j.standing(key); stood != nil && slices.Contains(void, decode[step](j, j.state[key]).Seq) {
			stood.until = j.state[run].Revision
		}
	}
}

// stepIsNew checks a step's record.
func (j *judge) stepIsNew(c Change) {
	id := runOfKey(c.Key)
	record := j.state[runKey(id)]
	run := decode[job](j, record)
	if run.State != "running" || j.writers[workerKey(record.Key, run.Worker)] != j.writer {
		j.violate("G13", "%s wrote %s without holding its run", j.writer, c.Key)
	}
	if j.standing(c.Key) != nil {
		j.violate("G13", "%s was recorded again", c.Key)
	}
	is := decode[step](j, c)
	if is.State == "pending" || is.State == "registered" {
		return
	}
	j.recorded[c.Key] = append(j.recorded[c.Key], span{from: j.revision, until: stillStands})
	switch {
	case is.TimedOut && j.oldestSignal(id).Created != 0:
		j.violate("G13", "%s timed out with a signal in its inbox", c.Key)
	case is.State != "succeeded":
	case is.Kind == "signal":
		j.signalIsNew(c)
	case is.Kind == "do" && base(c.Key) != FraudCheck || base(c.Key) == Undo:
		if effect := "records/effects/" + id + ":" + base(c.Key) + ":" + str(record.Revision); len(j.puts(effect)) == 0 {
			j.violate("G13", "%s was recorded without %s", c.Key, effect)
		}
	}
}

func (j *judge) oldestSignal(run string) (oldest Change) {
	for key := range j.dirs[inboxOf(run)] {
		if isSignal(key) && (oldest.Created == 0 || j.state[key].Created < oldest.Created) {
			oldest = j.state[key]
		}
	}
	return oldest
}

func (j *judge) signalIsNew(c Change) {
	payload := decode[struct{ Result string }](j, c).Result
	switch {
	case j.received[payload]:
		j.violate("G13", "signal %s was received again, by %s", payload, c.Key)
	case decode[signal](j, j.oldestSignal(runOfKey(c.Key))).Payload != payload:
		j.violate("G13", "%s received %s, which was not the oldest in its inbox", c.Key, payload)
	}
	j.received[payload] = true
}

// signalWasNotLost checks that a signal leaves its inbox only for a step, or after its run.
func (j *judge) signalWasNotLost(c Change) {
	id := runOfKey(c.Key)
	payload := decode[signal](j, j.state[c.Key]).Payload
	hasIt := func(put Change) bool { return strings.Contains(put.Value, `"result":"`+payload+`"`) }
	if !decode[job](j, j.state[runKey(id)]).final() && !slices.ContainsFunc(j.puts(StepKey(id, "")), hasIt) {
		j.violate("G13", "signal %s left its inbox, and was not received", payload)
	}
}

// stepsRanRightly is the part of G13 that needs what the steps' functions reported.
func (j *judge) stepsRanRightly() {
	for key, calls := range j.said[Steps] {
		for _, call := range calls {
			for _, stood := range j.recorded[key] {
				if token := call.Numbers[0]; stood.from < token && token < stood.until {
					j.violate("G13", "%s, which was recorded at %s, ran again with token %s", key, str(stood.from), str(token))
				}
			}
		}
	}
}
