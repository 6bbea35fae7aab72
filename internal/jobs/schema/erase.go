package schema

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv"
)

// A FollowUp is a job that a batch has stored.
type FollowUp struct {
	Batch string
	entry kv.Entry
}

// IsOf reports whether the job, or one that follows it, is a tenant's.
func (t *Template) IsOf(tenant string) bool {
	return t != nil && (t.Tenant == tenant || t.OnFailure.IsOf(tenant) || t.OnCancel.IsOf(tenant))
}

func isTemplateOf(e kv.Entry, tenant string) bool {
	t, _, _ := kv.Decode[Template](e) // any other part has no tenant
	return t.IsOf(tenant)
}

// ReadFollowUpsOf finds those of a tenant, among all the queue's batches in etcd.
func (q Queue) ReadFollowUpsOf(ctx context.Context, reader *kv.Reader, tenant string) (found []FollowUp, _ error) {
	for e, err := range reader.Scan(ctx, kv.Prefix(q.batchParts())) {
		if err != nil {
			return nil, err
		}
		if isTemplateOf(e, tenant) {
			segment, _, _ := strings.Cut(e.Key[len(q.batchParts()):], "/")
			name, _ := kv.Unescape(segment)
			found = append(found, FollowUp{Batch: name, entry: e})
		}
	}
	return found, nil
}

// Delete is the write that has its batch end without it.
func (f *FollowUp) Delete() kv.Write {
	return kv.Write{Verb: "delete a follow-up of batch", Name: f.Batch, Guards: []kv.Guard{kv.Modified(f.entry.Key, f.entry.Modified)}, Ops: []kv.Op{kv.Delete(f.entry.Key)}}
}

// HasFollowUpOf is [Queue.ReadFollowUpsOf] for the row of a batch.
func HasFollowUpOf(row *history.Record, tenant string) bool {
	parts, _ := history.UnpackParts("", row.Parts) // what is corrupt has no tenant
	return slices.ContainsFunc(parts, func(e kv.Entry) bool { return isTemplateOf(e, tenant) })
}

// FindFollowed names up to so many of the queue's jobs and schedules in etcd that have a follow-up, or an undo, for a tenant.
func (q Queue) FindFollowed(ctx context.Context, reader *kv.Reader, tenant string, most int) (found []string, _ error) {
	// These are all the fields that a record, a body, a step or a schedule has a template in.
	type holder struct {
		Template
		InRecord *Template `json:"body"`
		Job      *Template `json:"job"`
	}
	places := []struct{ noun, prefix string }{
		{noun: "schedule", prefix: q.prefix + schedulesDir},
		{noun: "job", prefix: q.prefix + jobsDir},
		{noun: "job", prefix: q.parts},
	}
	for _, place := range places {
		for e, err := range reader.Scan(ctx, kv.Prefix(place.prefix)) {
			if err != nil || len(found) >= most {
				return found, err
			}
			segment, part, _ := strings.Cut(e.Key[len(place.prefix):], "/")
			if part != "" && part != bodyPart && !strings.HasPrefix(part, stepsDir) || !bytes.Contains(e.Value, []byte(`"tenant":`)) {
				continue
			}
			h, _, _ := kv.Decode[holder](e) // what is corrupt has no tenant
			if h.OnFailure.IsOf(tenant) || h.OnCancel.IsOf(tenant) || h.InRecord.IsOf(tenant) || h.Job.IsOf(tenant) {
				name, _ := kv.Unescape(segment)
				found = append(found, fmt.Sprintf("%s %q in queue %q", place.noun, name, q.Name))
			}
		}
	}
	return found, nil
}
