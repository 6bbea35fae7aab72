package schema

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// Each attempt that logs has one key, which keeps the start and the end of its log. A job has a fixed number of such
// keys. Its first attempts keep theirs, and the later ones take turns with the rest.
const (
	// halfLog is the bytes that an attempt keeps of the start of its log, and of the end.
	halfLog = 16 << 10
	maxLine = 4 << 10
	// lineBytes is about what a line takes beside its text.
	lineBytes = 50

	firstLogs = 8
	laterLogs = 24
)

// A LogLine is one that a handler has logged.
type LogLine struct {
	At    stamp.Time `json:"at"`
	Level string     `json:"level,omitempty"`
	Step  string     `json:"step,omitempty"`
	Text  string     `json:"text"`
}

func (l *LogLine) size() int { return lineBytes + len(l.Step) + len(l.Text) }

// An AttemptLog is the value of a log's key.
type AttemptLog struct {
	Attempt int       `json:"attempt"`
	Token   int64     `json:"token"`
	Node    string    `json:"node"`
	Start   []LogLine `json:"start,omitempty"`
	// Dropped counts the lines between the start and the end.
	Dropped int       `json:"dropped,omitempty"`
	End     []LogLine `json:"end,omitempty"`
	// Encrypted takes the place of those three: see [AttemptLog.Sealed].
	Encrypted string `json:"encrypted,omitempty"`

	startBytes, endBytes int
}

// Add appends a line. It never changes a line that a copy of the log shares.
func (l *AttemptLog) Add(line LogLine) {
	if len(line.Text) > maxLine {
		line.Text = line.Text[:maxLine] + "…"
	}
	line.Text = strings.ToValidUTF8(line.Text, "\uFFFD")
	if len(l.End) == 0 && l.startBytes+line.size() <= halfLog {
		l.Start = append(l.Start, line)
		l.startBytes += line.size()
		return
	}
	l.End = append(l.End, line)
	l.endBytes += line.size()
	for l.endBytes > halfLog {
		l.endBytes -= l.End[0].size()
		l.End = l.End[1:]
		l.Dropped++
	}
}

// Lines is how many have been added.
func (l *AttemptLog) Lines() int { return len(l.Start) + l.Dropped + len(l.End) }

// Size is about what the log takes in etcd.
func (l *AttemptLog) Size() int { return l.startBytes + l.endBytes }

// CountLog has retention count the log of the attempt that is ending.
func (r *Record) CountLog(l *AttemptLog) {
	r.LogBytes = min(r.LogBytes+int32(l.Size()), (firstLogs+laterLogs)*2*halfLog)
}

func (q Queue) logsSpan(id string) kv.Span { return kv.Prefix(q.partKey(id, logsDir)) }

// PutLog is the put of the attempt's log. reruns is that of its job's record. Commit it under the attempt's fence.
func (a Attempt) PutLog(reruns int32, l *AttemptLog) kv.Op {
	slot := reruns
	if slot >= firstLogs {
		slot = firstLogs + (reruns-firstLogs)%laterLogs
	}
	return kv.Encode(a.Session.queue.partKey(a.JobID, fmt.Sprintf("%s%02d", logsDir, slot)), l, nil)
}

// SaveLog is the write that stores it while the handler runs.
func (a Attempt) SaveLog(reruns int32, l *AttemptLog) kv.Write {
	w := a.fenced("save the log of job")
	w.Ops = []kv.Op{a.PutLog(reruns, l)}
	return w
}

// ReadLogs reads a job's record, and the logs of its attempts.
func (q Queue) ReadLogs(ctx context.Context, reader *kv.Reader, id string) (j Job, _ []AttemptLog, _ error) {
	found, _, err := reader.Read(ctx, q.JobSpan(id), q.logsSpan(id))
	if err != nil {
		return j, nil, err
	}
	err = j.Decode(id, kv.Page{Entries: found[0]}.First())
	return j, decodeLogs(found[1]), err
}

// decodeLogs returns them oldest first, without any that is corrupt.
func decodeLogs(entries []kv.Entry) (logs []AttemptLog) {
	for _, e := range entries {
		if l, _, err := kv.Decode[AttemptLog](e); err == nil {
			logs = append(logs, l)
		}
	}
	slices.SortFunc(logs, func(a, b AttemptLog) int { return cmp.Compare(a.Token, b.Token) })
	return logs
}
