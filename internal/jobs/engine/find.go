package engine

import (
	"context"
	"strings"

	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/index"
)

// FindArchived is the archive's part of a search: the jobs and batches of any queue that have one of the ids, and the newest jobs with
// the text as a label, or as the value of one. It returns at most limit for each of those questions.
func (e Engine) FindArchived(ctx context.Context, text string, ids []string, limit int) (found []index.Found, _ error) {
	archive, err := history.Find(ctx, e.DB)
	if archive == nil {
		return nil, err
	}
	byLabel := history.Filter{Sort: history.Jobs, Labelled: text}
	if strings.Contains(text, "=") {
		byLabel = history.Filter{Sort: history.Jobs, Labels: label.Set{text}}
	}
	for _, filter := range []history.Filter{{Sort: history.Jobs, IDs: ids}, {Sort: history.Batches, IDs: ids, Latest: true}, byLabel} {
		deleted, err := history.ReadDeletions(ctx, e.DB, filter.Sort, "")
		if err != nil {
			return nil, err
		}
		answer, err := archive.Ask(ctx, history.Question{Records: &history.RecordQuery{Filter: filter, Order: history.NewestFirst, Limit: limit}})
		if err != nil {
			return nil, err
		}
		for _, row := range answer.Records {
			if !deleted.Hide(&row) {
				found = append(found, e.foundRow(filter.Sort, &row, text))
			}
		}
	}
	return found, nil
}

func (e Engine) foundRow(sort history.Sort, row *history.Record, text string) index.Found {
	if sort == history.Batches {
		return index.Found{What: "batch", Queue: row.Queue, Name: row.ID, State: row.State}
	}
	archived, _ := e.Queue(row.Queue).Stored.JobOfRow(row) // its phase shows the error
	return index.FoundJob(row.Queue, &archived.Job, archived.Labels.Found(text), e.Now())
}
