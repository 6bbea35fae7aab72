package check

import (
	"slices"
	"strings"
)

// talks is the judge's memory for questions, start-or-signal and streams, which are part of G13.
type talks struct {
	unanswered map[string]bool    // by the key in the inbox
	shown      map[string][]chunk // by step, those that a reader has not been told to drop
	lastChunk  map[string]int64   // by run
}

func newTalks() talks {
	return talks{unanswered: map[string]bool{}, shown: map[string][]chunk{}, lastChunk: map[string]int64{}}
}

// A chunk's data is the token of its attempt.
type chunk struct {
	Step       string
	Data, Drop int64

	number int64
}

const talkParts = "jobs/" + Talks + "/"

// QuestionKey is where a question waits.
func QuestionKey(run, request string) string { return talkParts + run + "/~inbox/r-" + request }

func requestOf(key string) string { return strings.TrimPrefix(base(key), "r-") }

func (j *judge) talkMovedRightly(c Change) {
	run := runOfKey(c.Key)
	switch folder := base(strings.TrimSuffix(dir(c.Key), "/")); {
	case folder == "~inbox" && c.Created != 0:
		j.unanswered[c.Key] = true
	case folder == "~inbox":
		isReceipt := func(put Change) bool { return strings.Contains(put.Value, `"result":"`+requestOf(c.Key)+`"`) }
		if !slices.ContainsFunc(j.puts(talkParts+run+"/~steps/hear-"), isReceipt) {
			j.violate("G13", "question %s left its inbox, and was not received", c.Key)
		}
	case c.Created == 0:
	case folder == "~answers":
		j.Answers++
		question := QuestionKey(run, requestOf(c.Key))
		if !j.unanswered[question] || decode[struct{ Value string }](j, c).Value != requestOf(c.Key) {
			j.violate("G13", "%s was answered twice, or with another's answer", question)
		}
		delete(j.unanswered, question)
	case folder == "~chunks":
		j.streamGoesOn(c, run, j.tokenOfWriter(c, run))
	case folder == "~steps":
		token := j.tokenOfWriter(c, run)
		if strings.HasPrefix(base(c.Key), "reply-") && decode[step](j, c).State == "succeeded" {
			j.replyIsWhole(base(c.Key), token)
		}
	}
}

// tokenOfWriter checks that a run's key is written by the attempt that holds the run.
func (j *judge) tokenOfWriter(c Change, id string) int64 {
	record := j.state["queues/"+Talks+"/jobs/"+id]
	if run := decode[job](j, record); run.State != "running" || j.writers[workerKey(record.Key, run.Worker)] != j.writer {
		j.violate("G13", "%s wrote %s without holding its run", j.writer, c.Key)
	}
	return record.Revision
}

// streamGoesOn reads chunks as a follower does. A key can start with some that an earlier one has had.
func (j *judge) streamGoesOn(c Change, run string, token int64) {
	stored := decode[struct {
		First  int64
		Chunks []chunk
	}](j, c)
	if stored.First > j.lastChunk[run]+1 {
		j.violate("G13", "%s leaves a gap in its stream", c.Key)
	}
	for i, next := range stored.Chunks {
		next.number = stored.First + int64(i)
		switch {
		case next.number <= j.lastChunk[run]:
			continue
		case next.Drop != 0:
			j.shown[next.Step] = slices.DeleteFunc(j.shown[next.Step], func(old chunk) bool { return old.number >= next.Drop })
		case next.Data != token:
			j.violate("G13", "%s has a chunk of attempt %s, which was over", c.Key, str(next.Data))
		default:
			j.shown[next.Step] = append(j.shown[next.Step], next)
		}
		j.lastChunk[run] = next.number
	}
}

// replyIsWhole checks that a reader is left with the chunks of the attempt that has succeeded, and with no others.
func (j *judge) replyIsWhole(name string, token int64) {
	chunks := j.shown[name]
	if len(chunks) != ChunksPerReply || slices.ContainsFunc(chunks, func(c chunk) bool { return c.Data != token }) {
		j.violate("G13", "step %s succeeded, and left its readers with %s chunks, or with another attempt's", name, str(int64(len(chunks))))
	}
	delete(j.shown, name)
}

// questionsWereAnswered needs no exception, since nobody cancels those runs. That each was asked once is G10.
func (j *judge) questionsWereAnswered() {
	for key := range j.unanswered {
		j.Unfinished = append(j.Unfinished, key+" has no answer")
	}
	for key, reports := range j.said[Heard] {
		if answer := reports[0].ID; answer != requestOf(key) {
			j.violate("G13", "the asker of %s was told [%s]", key, answer)
		}
	}
}
