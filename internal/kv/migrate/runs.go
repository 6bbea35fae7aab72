package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// The parts of format 2 that say what a run owes.
type (
	job struct {
		State string `json:"state"`
		Run   *struct {
			Parked bool   `json:"parked"`
			Owed   string `json:"owed"`
		} `json:"run"`
	}
	step struct {
		Kind   string `json:"kind"`
		State  string `json:"state"`
		Seq    int    `json:"seq"`
		Ending string `json:"ending"`
		Notes  struct {
			Void []int `json:"void"`
		} `json:"notes"`
	}
)

// findWhatRunsOwe is for format 2, which recorded no undo before it ran. A run that waits is woken, so that it records its
// undos under the code that it has now. A run whose undo has failed for good is marked as owing that.
func findWhatRunsOwe(ctx context.Context, db *kv.DB) error {
	prefix := db.Root().Key("queues/")
	for page, err := range db.Reader().Pages(ctx, kv.Prefix(prefix)) {
		if err != nil {
			return err
		}
		var writes []kv.Write
		for _, e := range page.Entries {
			queue, id, isJob := strings.Cut(e.Key[len(prefix):], "/jobs/")
			if !isJob || !bytes.Contains(e.Value, []byte(`"run":`)) {
				continue
			}
			record, _, _ := kv.Decode[job](e) // a corrupt one is no run
			switch {
			case record.Run == nil:
			case record.Run.Parked:
				writes = append(writes, kv.Write{Verb: "wake run", Ops: []kv.Op{{Key: prefix + queue + "/wakes/" + id}}})
			case record.State == "failed" && record.Run.Owed == "":
				owed, err := readOwed(ctx, db, kv.Prefix(db.Root().Key("jobs/"+queue+"/"+id+"/~steps/")))
				if err != nil {
					return err
				}
				if owed != "" {
					writes = append(writes, markOwed(e, owed))
				}
			}
		}
		if _, err := db.Committer().CommitEach(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}

// readOwed returns the outcome that a run was on its way to, if one of its undos did not succeed.
func readOwed(ctx context.Context, db *kv.DB, steps kv.Span) (string, error) {
	var unfinished []step
	var void []int
	for e, err := range db.Reader().Scan(ctx, steps) {
		if err != nil {
			return "", err
		}
		s, _, _ := kv.Decode[step](e) // a corrupt one is no undo
		void = append(void, s.Notes.Void...)
		if s.Kind == "undo" && s.State != "succeeded" {
			unfinished = append(unfinished, s)
		}
	}
	for _, undo := range unfinished {
		if !slices.Contains(void, undo.Seq) {
			return cmp.Or(undo.Ending, "failed"), nil
		}
	}
	return "", nil
}

func markOwed(record kv.Entry, owed string) kv.Write {
	type object = map[string]json.RawMessage
	fields, _, _ := kv.Decode[object](record) // it has been decoded once
	var run object
	_ = json.Unmarshal(fields["run"], &run) // likewise
	run["owed"] = kv.Encode("", owed, nil).Value
	fields["run"] = kv.Encode("", run, nil).Value
	return kv.Write{Verb: "mark run", Guards: []kv.Guard{kv.Modified(record.Key, record.Modified)}, Ops: []kv.Op{kv.Encode(record.Key, fields, nil)}}
}
