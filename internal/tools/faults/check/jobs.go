package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// queues is the judge's memory for G7 and G8.
type queues struct {
	held     map[string]job // the jobs that name a worker
	reruns   map[string]int
	claims   map[string]string    // the unique or debounce key of each job that holds one
	lastTick map[string]time.Time // by incarnation of a schedule
	steadyAt int64                // the revision of the steady schedule's last tick
}

func newQueues() queues {
	return queues{held: map[string]job{}, reruns: map[string]int{}, claims: map[string]string{}, lastTick: map[string]time.Time{}}
}

type job struct {
	Kind, State, Worker, Key, Schedule string
	Tenant, Batch, Unique, Debounce    string
	Lost                               int
	Expires, Finished, Born, Recalled  int64
	Run                                runState
}

type runState struct {
	Ending  string
	Blocked struct{ Since int64 }
}

func (b job) final() bool {
	return b.State == "succeeded" || b.State == "failed" || b.State == "cancelled" || b.State == "expired"
}

func isJob(key string) bool {
	return strings.HasPrefix(key, "queues/") && strings.HasSuffix(dir(key), "/jobs/")
}

func workerKey(jobKey, worker string) string {
	return strings.TrimSuffix(dir(jobKey), "jobs/") + "workers/" + worker + "/"
}

func unstartedKey(jobKey string) string {
	return "jobs/" + strings.Split(jobKey, "/")[1] + "/" + base(jobKey) + "/unstarted"
}

// byLeader is true of an assignment, a recovery and a tick; but not of a job that is assigned as it is enqueued.
func (j *judge) byLeader(c Change) bool {
	was := decode[job](j, j.state[c.Key])
	is := decode[job](j, c)
	return is.State == "running" && was.State != "" || is.Lost > was.Lost && !j.isRecall(c) || was.State == "" && is.Schedule != "" && !is.final()
}

// attemptOf reads a key that a handler wrote, whose name is "queue:id:token".
func attemptOf(key string) (jobKey, token string) {
	part := strings.Split(base(key), ":")
	return "queues/" + part[0] + "/jobs/" + part[1], part[2]
}

// jobMovedRightly is G7, and G2 for attempts.
func (j *judge) jobMovedRightly(c Change) {
	if folder := dir(c.Key); c.Created != 0 && (folder == "records/ledger/" || folder == "records/marks/") {
		j.attemptHeld(c)
	}
	if !isJob(c.Key) {
		return
	}
	before := j.state[c.Key]
	was := decode[job](j, before)
	is := decode[job](j, c)
	delete(j.held, c.Key)
	if is.Worker != "" {
		j.held[c.Key] = is
	}
	if is.State == "running" && was.State != "running" {
		j.countEarly(c.Key, was, is)
	}
	j.claimIsOwn(c.Key, is)
	alive := j.state[workerKey(c.Key, was.Worker)].Created != 0
	var right bool
	switch {
	case j.isRecall(c):
		right = len(j.said[Retries][strings.Split(c.Key, "+")[0]]) > 0 && (was.State == "" || was.final())
	case was.State == "":
		assigned := is.State == "running" && j.state[workerKey(c.Key, is.Worker)].Created != 0
		assigned = assigned && (is.Schedule != "" || j.needsNoLeader(c.Key, is))
		right = is.State == "pending" || assigned
		if is.Schedule != "" {
			j.tickIsNew(c.Key, is)
		} else {
			j.Jobs++
		}
	case is.State == "":
		right = was.final() && was.Worker == ""
	case was.final() && is.State == "pending":
		j.reruns[c.Key]++
		run, _, _ := strings.Cut(c.Key, "+") // a retry of a run starts its children again
		right = was.Worker == "" && j.reruns[c.Key] <= len(j.said[Retries][run])
	case was.final():
		handlerReturned := was.State == "cancelled" && was.Worker != ""
		right = is.State == was.State && is.Worker == "" && (handlerReturned || is.Kind == "order" || is.Kind == "talk") // which is measured again
	case is.State == "cancelled" || is.Run.Ending == "cancelled" && was.Run.Ending == "":
		right = len(j.said[Cancels][c.Key]) > 0 || is.Schedule != "" || j.parentIsEnding(c.Key)
	case is.State == "expired":
		right = was.Expires != 0 || was.Run.Ending == "expired"
	case is.State == "running" && is.Tenant == PausedTenant:
	case was.State == "pending":
		right = is.State == "pending" || is.State == "running" && j.state[workerKey(c.Key, is.Worker)].Created != 0
	case is.Lost > was.Lost:
		right = !alive && is.State != "succeeded"
	case !alive: // a job that was to run in isolation, and had not started, is not charged
		right = is.State == "pending" && j.state[unstartedKey(c.Key)].Revision == before.Revision
	default: // the worker says how its attempt ended
		right = is.State != "running" && alive && j.writers[workerKey(c.Key, was.Worker)] == j.writer
	}
	if !right {
		j.violate("G7", "[%s] moved %s from %s to %s", j.writer, c.Key, fmt.Sprintf("%+v", was), fmt.Sprintf("%+v", is))
	}
	if is.State == "succeeded" && is.Kind == "pay" && !j.isRecall(c) {
		j.successIsWhole(c.Key, before.Revision)
	}
}

// parentIsEnding is true of a child whose run is being undone. A child's id is its run's, a plus, and more.
func (j *judge) parentIsEnding(key string) bool {
	parent, _, isChild := strings.Cut(key, "+")
	return isChild && decode[job](j, j.state[parent]).Run.Ending != ""
}

// claimIsOwn checks that at most one unfinished job has each unique or debounce key. A record loses its
// debounce key as it starts.
func (j *judge) claimIsOwn(key string, is job) {
	delete(j.claims, key)
	claim := is.Unique + is.Debounce
	if claim == "" || is.final() {
		return
	}
	for other, held := range j.claims {
		if held == claim {
			j.violate("limits", "%s and %s both have the key %s", other, key, claim)
		}
	}
	j.claims[key] = claim
}

func (j *judge) countEarly(key string, was, is job) {
	if was.State == "" && is.Schedule == "" {
		j.AtEnqueue++
	}
	onWorker := 0
	for _, held := range j.held {
		if held.Worker == is.Worker {
			onWorker++
		}
	}
	if onWorker > decode[struct{ Capacity int }](j, j.state[workerKey(key, is.Worker)]).Capacity {
		j.Ahead++
	}
}

// needsNoLeader is true of a job that its own worker's process enqueues, if no limit applies to it.
func (j *judge) needsNoLeader(key string, is job) bool {
	type limits struct {
		Paused      bool
		Concurrency int
		Rate        float64
	}
	config := decode[limits](j, j.state[strings.TrimSuffix(dir(key), "jobs/")+"config"])
	return config == limits{} && is.Key == "" && j.writers[workerKey(key, is.Worker)] == j.writer
}

// attemptHeld checks a handler's write. One that was staged must come with the success.
func (j *judge) attemptHeld(c Change) {
	key, token := attemptOf(c.Key)
	was := decode[job](j, j.state[key])
	if was.State != "running" || str(j.state[key].Revision) != token || j.state[workerKey(key, was.Worker)].Created == 0 {
		j.violate("G2", "%s was written by an attempt that was over", c.Key)
	}
	succeeds := func(put Change) bool { return put.Key == key && decode[job](j, put).State == "succeeded" }
	if dir(c.Key) == "records/ledger/" && !slices.ContainsFunc(j.changes, succeeds) {
		j.violate("G7", "%s was staged, and written without its job's success", c.Key)
	}
}

func (j *judge) successIsWhole(key string, token int64) {
	name := strings.Split(key, "/")[1] + ":" + base(key) + ":" + str(token)
	if !slices.ContainsFunc(j.said[Handles][key], func(r Report) bool { return r.Numbers[0] == token }) {
		j.violate("G7", "%s succeeded without running", key)
	}
	for _, staged := range []string{"records/ledger/" + name, "events/" + Topic + "/payloads/" + name} {
		if !slices.ContainsFunc(j.puts(staged), func(c Change) bool { return c.Key == staged }) {
			j.violate("G7", "%s succeeded without %s", key, staged)
		}
	}
}

// tickIsNew is G8. A tick's id is "tenure:schedule:incarnation:instant".
func (j *judge) tickIsNew(key string, is job) {
	j.Ticks++
	part := strings.SplitN(base(key), ":", 4)
	schedule := j.state[strings.TrimSuffix(dir(key), "jobs/")+"schedules/"+is.Schedule]
	instant, err := time.Parse(time.RFC3339, part[3])
	last, ticked := j.lastTick[part[1]+":"+part[2]]
	j.lastTick[part[1]+":"+part[2]] = instant
	switch {
	case err != nil || !instant.After(last):
		j.violate("G8", "%s is not after the last tick, %s", key, last.String())
	case str(schedule.Created) != part[2] || decode[struct{ Paused bool }](j, schedule).Paused:
		j.violate("G8", "%s is of a schedule that is paused or gone", key)
	case is.Schedule == Steady && ticked && instant.Sub(last) != time.Second:
		j.violate("G8", "ticks were skipped from %s to %s", last.String(), key)
	case is.Schedule == Steady:
		j.steadyAt = j.revision
	}
}

// limitsHold sees the state after the revision. The load's keys all have a limit of 1.
func (j *judge) limitsHold() {
	if len(j.puts("queues/")) == 0 {
		return
	}
	running := map[string]int{}
	for key, held := range j.held {
		config := strings.TrimSuffix(dir(key), "jobs/") + "config"
		running[config]++
		if limit := decode[struct{ Concurrency int }](j, j.state[config]).Concurrency; limit > 0 && running[config] == limit+1 {
			j.violate("limits", "more jobs run than %s allows", config)
		}
		tenant := strings.TrimSuffix(dir(key), "jobs/") + "tenants/" + held.Tenant
		running[tenant]++
		if limit := decode[struct{ Concurrency int }](j, j.state[tenant]).Concurrency; limit > 0 && running[tenant] == limit+1 {
			j.violate("limits", "more jobs run than %s allows", tenant)
		}
		running[config+":"+held.Key]++
		if held.Key != "" && running[config+":"+held.Key] == 2 {
			j.violate("limits", "two jobs of key %s run at once", held.Key)
		}
	}
}

func (j *judge) jobsFinished() {
	for key, c := range j.state {
		if !isJob(key) || c.Created > j.Calm && !strings.HasPrefix(key, runKey("")) {
			continue
		}
		is := decode[job](j, c)
		neverRuns := is.Expires == 0 && (is.Tenant == PausedTenant || is.Kind == Unhandled)
		if !is.final() && !neverRuns || is.Worker != "" {
			j.Unfinished = append(j.Unfinished, fmt.Sprintf("%s is %+v", key, is))
		}
	}
	if j.steadyAt <= j.Calm {
		j.Unfinished = append(j.Unfinished, "the steady schedule has not ticked since the calm")
	}
}
