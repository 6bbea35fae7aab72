// Package guard builds the fault runs from a copy of the library that lacks one guard, to show that the checker notices.
package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// A patch takes one guard out of one file of the library.
type patch struct{ file, old, new string }

// guards is what -without can remove. The checker must notice each.
var guards = map[string]patch{
	"term-fence": {file: "election/term.go", old: "Guards: []kv.Guard{kv.Created(t.key, t.token).AsFence(t.depose)},", new: ""},
	"attempt-fence": {
		file: "internal/jobs/schema/attempt.go",
		old:  "[]kv.Guard{sessionLives, jobUnchanged},",
		new:  "[]kv.Guard{sessionLives, jobUnchanged}[:0],",
	},
	"bound-join": {file: "election/campaign.go", old: "slices.Clip(e.owner.Alive),", new: "nil,"},
	"lane": {
		file: "internal/kv/commit_lane.go",
		old:  "Compare: []*pb.Compare{Modified(l.key, l.stored.Modified).compare()},",
		new:  "",
	},
	"election-keys":   {file: "internal/kv/ref.go", old: "DeleteSpan(Prefix(r.Key(Elections + scope))),", new: ""},
	"catch-up":        {file: "internal/hooks/sender/sender.go", old: "Feed.Wait(ctx, term.Revision())", new: "Feed.Wait(ctx, 0)"},
	"recover":         {file: "internal/base/callback/callback.go", old: "if value := recover(); value != nil {", new: "if value := error(nil); value != nil {"},
	"batch-closed":    {file: "internal/jobs/schema/batch.go", old: "return []kv.Guard{open, exists}", new: "return []kv.Guard{exists}"},
	"step-fence":      {file: "workflow/journal.go", old: ", kv.Reveal(j.call.Committer.Fence())}", new: "}"},
	"signal-once":     {file: "workflow/journal.go", old: "if e.Received != nil {", new: "if false {"},
	"undo":            {file: "internal/jobs/schema/run.go", old: "return r.MayHaveEffects() && o.state", new: "return false && o.state"},
	"undo-blocks":     {file: "internal/jobs/steps/end.go", old: "if work.Job == nil && work.Func == nil {", new: "if work.Job == nil && work.Func == nil { return nil;"},
	"undo-first":      {file: "internal/jobs/steps/retry.go", old: "if len(plan.Undos) > 0 {", new: "if false {"},
	"pass-on":         {file: "internal/jobs/schema/signal.go", old: "return s.Starts && (run == nil ||", new: "return false && (run == nil ||"},
	"stream-restart":  {file: "internal/jobs/handler/stream.go", old: "s.add(source, schema.Chunk{Drop: from})", new: ""},
	"archive-first":   {file: "internal/jobs/dispatch/archive.go", old: "return !d.archive.Attached ||", new: "return true ||"},
	"outbox-position": {file: "internal/service/relay/term.go", old: "kv.Encode(t.positionKey(), position, nil)", new: "kv.Encode(t.positionKey(), 0, nil)"},
	"outbox-order":    {file: "internal/service/relay/batch.go", old: "isHeld && head.Row < it.ID {", new: "isHeld && head.Row < 0 {"},
	"key-order": {
		file: "internal/hooks/deliver/deliver.go",
		old:  "d.settings = h.WithDefaults()",
		new:  "d.settings = h.WithDefaults(); d.settings.OrderedByKey = false",
	},
}

// Usage describes the flag -without.
func Usage() string {
	return fmt.Sprint("a guard to remove from a copy of the library: ", slices.Sorted(maps.Keys(guards)))
}

// patched returns the path of a guard's file, and its text without the guard.
func patched(ctx context.Context, guard string) (path, text string, err error) {
	p, ok := guards[guard]
	if !ok {
		return "", "", fmt.Errorf("-without: there is no guard %q", guard)
	}
	root, err := cluster.Checkout(ctx)
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, p.file)
	source, err := os.ReadFile(path)
	if err == nil && strings.Count(string(source), p.old) != 1 {
		err = fmt.Errorf("guard %q is no longer in %s as it was", guard, p.file)
	}
	return path, strings.Replace(string(source), p.old, p.new, 1), err
}

// Build builds a program of the folder faults into dir. It has the compiler read a patched copy in place of the file, if a guard is
// named. The library itself has no switch for it.
func Build(ctx context.Context, program, dir, without string) (string, error) {
	binary := filepath.Join(dir, program)
	overlay := struct{ Replace map[string]string }{Replace: map[string]string{}}
	if without != "" {
		path, text, err := patched(ctx, without)
		if err != nil {
			return "", err
		}
		overlay.Replace[path] = filepath.Join(dir, "patched.go")
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	listing, _ := json.Marshal(overlay) // strings can always be written
	if err := os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600); err != nil {
		return "", err
	}
	_, err := cluster.Go(ctx, "", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "github.com/tenure/tenure/internal/tools/faults/"+program)
	return binary, err
}
