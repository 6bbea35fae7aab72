package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A Verdict is what a history came to.
type Verdict struct {
	Violations []string
	// Unfinished is the work from before the calm that is still not done.
	Unfinished          []string
	Jobs, Ticks, Events int
	Batches, Runs       int // that ended
	// Retried and Blocked count how often a run was retried by hand, and blocked by a deploy.
	Retried, Blocked int
	// Answers counts those to questions.
	Answers int
	// Acts counts the changes that the holders of API keys made, and Bulky the successes of that kind.
	Acts, Bulky int
	// Recalled counts the jobs that came back from the archive.
	Recalled int
	// Ahead and AtEnqueue count the jobs that were assigned ahead of a free slot, and as they were enqueued.
	Ahead, AtEnqueue int
}

// A judge replays a history one revision at a time. Rules see the state before it.
type judge struct {
	Verdict
	History
	state    map[string]Change
	dirs     map[string]map[string]bool // the keys directly in each folder
	revision int64
	changes  []Change // of this revision
	writer   string   // the process whose lane it went through, if any

	lanes   map[string]string // the process of each store
	writers map[string]string // the process that last put each leased key
	created map[string][]int64
	said    map[Kind]map[string][]Report

	terms
	queues
	topic
	batches
	runs
	undos
	talks
	archive
	door
}

// Judge applies every rule.
func Judge(h History) Verdict {
	j := &judge{
		History: h,
		state:   map[string]Change{},
		dirs:    map[string]map[string]bool{},
		lanes:   map[string]string{},
		writers: map[string]string{},
		created: map[string][]int64{},
		said:    map[Kind]map[string][]Report{},
		terms:   newTerms(),
		queues:  newQueues(),
		topic:   newTopic(),
		batches: newBatches(),
		runs:    newRuns(),
		undos:   newUndos(),
		talks:   newTalks(),
		archive: newArchive(),
		door:    newDoor(),
	}
	for _, r := range h.Reports {
		if j.said[r.Kind] == nil {
			j.said[r.Kind] = map[string][]Report{}
		}
		j.said[r.Kind][r.Name] = append(j.said[r.Kind][r.Name], r)
	}
	j.nothingIsInTheClear()
	j.decrypt()
	stops := slices.Clone(j.said[Stopped][""])
	for rest := withRemoteRecords(j.Changes); len(rest) > 0; rest = rest[len(j.changes):] {
		j.begin(rest)
		stops = slices.DeleteFunc(stops, j.stopLeftNothing)
		for _, c := range j.changes {
			j.fenced(c)
			j.electionKeyWentRightly(c)
			j.counterLostNoUpdate(c)
			j.jobMovedRightly(c)
			j.leftOnlyIfArchived(c)
			j.nothingOwedWasDropped(c)
			j.actWasAllowed(c)
			j.contentWasWhole(c)
			j.followTopic(c)
			j.batchMovedRightly(c)
			if strings.HasPrefix(c.Key, talkParts) {
				j.talkMovedRightly(c)
				continue
			}
			j.runMovedRightly(c)
			j.undoIsOwed(c)
		}
		j.apply()
		j.deletesAreFinal()
		j.limitsHold()
		j.followTerms()
	}
	j.revision = 0
	j.callersWereToldTheTruth()
	j.nodesWereSound()
	j.readsWereAllowed()
	j.jobsFinished()
	j.eventsArrived()
	j.batchesEnded()
	j.stepsRanRightly()
	j.effectsWereUndone()
	j.questionsWereAnswered()
	j.keysKeptOrder()
	j.archiveHasAll()
	j.committedIsStored()
	return j.Verdict
}

func (j *judge) violate(guarantee, format string, args ...string) {
	text := guarantee + ": " + format
	for _, arg := range args {
		text = strings.Replace(text, "%s", arg, 1)
	}
	if j.revision != 0 {
		text += fmt.Sprint(", at revision ", j.revision)
	}
	j.Violations = append(j.Violations, text)
}

func str(n int64) string { return fmt.Sprint(n) }

// begin takes the next revision. A process's first commit names it, and so its lanes.
func (j *judge) begin(rest []Change) {
	j.revision = rest[0].Revision
	j.writer = ""
	n := 0
	for n < len(rest) && rest[n].Revision == j.revision {
		n++
	}
	j.changes = rest[:n]
	for _, lane := range j.puts("lanes/") {
		for _, hello := range j.puts("records/hello/") {
			j.lanes[dir(lane.Key)] = base(hello.Key)
		}
		j.writer = j.lanes[dir(lane.Key)]
	}
}

func (j *judge) puts(prefix string) (puts []Change) {
	for _, c := range j.changes {
		if c.Created != 0 && strings.HasPrefix(c.Key, prefix) {
			puts = append(puts, c)
		}
	}
	return puts
}

// put is this revision's put of a key, or zero.
func (j *judge) put(key string) Change {
	for _, c := range j.puts(key) {
		if c.Key == key {
			return c
		}
	}
	return Change{}
}

func (j *judge) apply() {
	for _, c := range j.changes {
		if c.Created == 0 {
			delete(j.state, c.Key)
			delete(j.writers, c.Key)
			delete(j.dirs[dir(c.Key)], c.Key)
			if len(j.dirs[dir(c.Key)]) == 0 {
				delete(j.dirs, dir(c.Key))
			}
			continue
		}
		j.state[c.Key] = c
		if j.dirs[dir(c.Key)] == nil {
			j.dirs[dir(c.Key)] = map[string]bool{}
		}
		j.dirs[dir(c.Key)][c.Key] = true
		if c.Created == c.Revision && !j.isRecall(c) {
			j.created[c.Key] = append(j.created[c.Key], c.Revision)
		}
		if c.Lease != 0 {
			j.writers[c.Key] = j.writer
		}
	}
}

func dir(key string) string  { return key[:strings.LastIndexByte(key, '/')+1] }
func base(key string) string { return key[len(dir(key)):] }

// decode reads a value, and gives the zero T for a key that is absent.
func decode[T any](j *judge, c Change) (value T) {
	if c.Created != 0 && json.Unmarshal([]byte(c.Value), &value) != nil {
		j.violate("format", "%s does not decode", c.Key)
	}
	return value
}
