package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/stamp"
)

const (
	keptErrors   = 5
	maxErrorText = 8 << 10
)

// A storedJob is all the keys of a job, read at one revision.
type storedJob struct {
	dispatch.Job
	body      body
	errors    []storedError
	progress  json.RawMessage
	result    json.RawMessage
	broken    error // why the body cannot be read
	unstarted bool  // see unstartedPart

	bodyBytes, errorBytes int    // of their keys
	newErrors             []byte // the errors to store, if they have changed
}

type storedError struct {
	Attempt int        `json:"attempt"`
	At      stamp.Time `json:"at"`
	Node    string     `json:"node"`
	Text    string     `json:"text"`
}

// decodeJob returns the job's identity even if its record is corrupt.
func decodeJob(id string, e kv.Entry) (j dispatch.Job, err error) {
	err = decodeJobInto(&j, id, e)
	return j, err
}

func decodeJobInto(j *dispatch.Job, id string, e kv.Entry) (err error) {
	j.ID, j.Created, j.Revision = id, e.Created, e.Modified
	switch j.Unknown, err = kv.DecodeInto(e, &j.Record); {
	case !e.Exists():
		return kv.ErrNotFound
	case err == nil && (j.Kind == "" || j.State == ""):
		j.Record = dispatch.Record{}
		return kv.Corrupt(e.Key, errors.New("it has no kind or no state"))
	}
	return err
}

// load reads whole jobs. For each that is missing or corrupt it has an error.
func (k keys) load(ctx context.Context, db *kv.DB, ids ...string) ([]storedJob, []error, error) {
	spans := make([]kv.Span, 0, 2*len(ids))
	for _, id := range ids {
		spans = append(spans, kv.Span{Key: k.job(id)}, k.partsOf(id))
	}
	found, _, err := db.Reader().Read(ctx, spans...)
	if err != nil {
		return nil, nil, err
	}
	jobs, errs := make([]storedJob, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		var record kv.Entry
		if len(found[2*i]) > 0 {
			record = found[2*i][0]
		}
		errs[i] = jobs[i].decode(id, record, found[2*i+1])
	}
	return jobs, errs, nil
}

// loadOne is [keys.load] for one job.
func (k keys) loadOne(ctx context.Context, db *kv.DB, id string) (storedJob, error) {
	jobs, errs, err := k.load(ctx, db, id)
	if err != nil {
		return storedJob{}, err
	}
	return jobs[0], errs[0]
}

func (j *storedJob) decode(id string, record kv.Entry, parts []kv.Entry) (err error) {
	err = decodeJobInto(&j.Job, id, record)
	if j.broken = errNoBody; j.Body != nil {
		record.Value = j.Body
		_, j.broken = kv.DecodeInto(record, &j.body)
	}
	for _, e := range parts {
		switch e.Key[strings.LastIndexByte(e.Key, '/')+1:] {
		case unstartedPart:
			j.unstarted = e.Modified == j.Revision
		case bodyPart:
			j.bodyBytes = len(e.Value)
			_, j.broken = kv.DecodeInto(e, &j.body)
		case errorsPart:
			j.errorBytes = len(e.Value)
			j.errors, _, _ = kv.Decode[[]storedError](e) // a corrupt history starts afresh
		case progressPart:
			j.progress = e.Value
		case resultPart:
			j.result = e.Value
		}
	}
	return err
}

var errNoBody = fmt.Errorf("the job is %w: its body is missing", kv.ErrCorrupt)

// addError adds to the job's history, which [keys.state] then stores.
func (j *storedJob) addError(e storedError) {
	if len(e.Text) > maxErrorText {
		e.Text = strings.ToValidUTF8(e.Text[:maxErrorText], "") + "…"
	}
	recent := j.errors[max(0, len(j.errors)-keptErrors+1):]
	j.errors = append(slices.Clip(recent), e)
	j.newErrors = kv.Encode("", j.errors, nil).Value
	j.errorBytes = len(j.newErrors)
}

// size is [dispatch.Record.Size], if the job ends now.
func (j *storedJob) size() int32 {
	size := j.bodyBytes + j.errorBytes + len(j.progress) + len(j.result)
	if size < dispatch.MinSize {
		return 0
	}
	return int32(size)
}
