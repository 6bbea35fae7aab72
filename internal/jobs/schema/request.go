package schema

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// A signal with a request id leaves a small key, which keeps that id taken. The answer to a question is another key. Both stay when
// the run continues, and when the next run takes its id.

// What a run keeps of those, at least.
const (
	KeptRequests    = 1000
	keptAnswerBytes = 4 << 20
)

// A request is the value of the first key.
type request struct {
	Name string `json:"name"`
	Asks bool   `json:"asks,omitempty"`
	// ReceivedBy is the [Record.Enqueued] of the run that has received a question.
	ReceivedBy stamp.Time `json:"received_by,omitempty"`
	Answered   bool       `json:"answered,omitempty"`
}

// An Answer is the value of the second.
type Answer struct {
	Value json.RawMessage `json:"value,omitempty"`
	// Refusal, unless it is empty, says why there is no value.
	Refusal string `json:"refusal,omitempty"`
}

// requestEntry is the last segment of those keys, and of the signal's key in the inbox.
func requestEntry(requestID string) string { return "r-" + kv.Escape(requestID) }

func (q Queue) requestKey(id, requestID string) string {
	return q.partKey(id, requestsDir+requestEntry(requestID))
}

func (q Queue) answerKey(id, requestID string) string {
	return q.partKey(id, answersDir+requestEntry(requestID))
}

func (q Queue) putRequest(id, requestID string, r request) kv.Op {
	return kv.Encode(q.requestKey(id, requestID), r, nil)
}

// PutAnswer is the write that answers a question, unless that has been done. Commit it with a step.
func (q Queue) PutAnswer(id string, question *Signal, a Answer) kv.Write {
	w := kv.Write{Verb: "answer question", Name: question.Name}
	if question.Key != "" {
		w.Ops = []kv.Op{kv.Delete(question.Key)} // it is refused without being received
	}
	late := w
	key := q.answerKey(id, question.Request)
	w.Guards = []kv.Guard{kv.Absent(key).OrRebuild(func(kv.Entry) kv.Write { return late })}
	w.Ops = append(slices.Clip(w.Ops), kv.Encode(key, a, nil), q.putRequest(id, question.Request, request{Name: question.Name, Asks: true, Answered: true}))
	return w
}

// A Question is how one stands.
type Question struct {
	// Run has no state if there is none.
	Run Job
	// Name is empty if no question has had the id. Answer is nil unless etcd has that.
	Name     string
	Answer   *Answer
	Answered bool
	// Open says that an answer can still come.
	Open bool
}

// ReadQuestion reads one at one revision.
func (q Queue) ReadQuestion(ctx context.Context, reader *kv.Reader, id, requestID string) (Question, error) {
	inInbox := kv.Span{Key: q.partKey(id, inboxDir+requestEntry(requestID))}
	found, _, err := reader.Read(ctx, q.JobSpan(id), kv.Span{Key: q.requestKey(id, requestID)}, kv.Span{Key: q.answerKey(id, requestID)}, inInbox)
	if err != nil {
		return Question{}, err
	}
	var run Job
	_ = run.Decode(id, first(found[0])) // one that is corrupt answers nothing
	question := decodeQuestion(run, first(found[1]), first(found[2]))
	isLive := run.State != "" && !run.State.Final()
	if waiting := decodeSignals(found[3]); len(waiting) > 0 {
		question.Open = isLive || waiting[0].IsPassedOn(run.Run)
	}
	return question, nil
}

func decodeQuestion(run Job, asked, answered kv.Entry) Question {
	question := Question{Run: run}
	if r, _, _ := kv.Decode[request](asked); r.Asks {
		question.Name = r.Name
		question.Answered = r.Answered
		question.Open = run.State != "" && !run.State.Final() && r.ReceivedBy == run.Enqueued
	}
	if answer, _, err := kv.Decode[Answer](answered); err == nil && answered.Exists() {
		question.Answer = &answer
	}
	return question
}

// Question is [Queue.ReadQuestion].
func (a *Archived) Question(requestID string) Question {
	return decodeQuestion(a.Job, a.part(a.queue.requestKey(a.ID, requestID)), a.part(a.queue.answerKey(a.ID, requestID)))
}

// WaitForAnswer is the wait that calls done when the question may have an answer, or may never get one.
func (q Queue) WaitForAnswer(id, requestID string, done func() (bool, error)) kv.KeyWait {
	mayHaveEnded := func(e kv.Entry) bool {
		var j Job
		return j.Decode(id, e) != nil || j.State != Running && !j.IsParked()
	}
	return kv.KeyWait{
		Key:     q.jobKey(id),
		Within:  q.JobsSpan(),
		Matters: mayHaveEnded,
		Also:    []kv.KeyWait{{Key: q.answerKey(id, requestID), Within: kv.Prefix(q.parts)}},
		Done:    done,
	}
}

// ForgetRequests returns the writes that delete a run's oldest requests and answers, beyond what it keeps.
func (q Queue) ForgetRequests(ctx context.Context, reader *kv.Reader, id string) (writes []kv.Write, _ error) {
	found, _, err := reader.Read(ctx, q.dirSpan(id, requestsDir), q.dirSpan(id, answersDir))
	if err != nil {
		return nil, err
	}
	for _, entries := range found {
		slices.SortFunc(entries, func(newer, older kv.Entry) int { return cmp.Compare(older.Modified, newer.Modified) })
		bytes := 0
		for i, e := range entries {
			if strings.HasPrefix(e.Key, q.partKey(id, answersDir)) {
				bytes += len(e.Value)
			}
			if i >= KeptRequests || bytes > keptAnswerBytes {
				writes = append(writes, kv.Write{Verb: "forget a request to run", Name: id, Ops: []kv.Op{kv.Delete(e.Key)}})
			}
		}
	}
	return writes, nil
}
