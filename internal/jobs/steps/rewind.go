package steps

import (
	"math"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// rewind returns the notes for the first attempt after a manual retry. It decides which steps are void:
//
//   - If an undo has not succeeded, and no step is named, only the undos that have not. The run's effects
//     are then neither standing nor undone, so it does not go forward.
//   - Otherwise those that were waiting, and those whose failure ended the run. A failure that the function
//     has dealt with stays, or the run would take both ways.
//   - If undos have run, those too, and every step that came after the first of them was registered.
//   - The named step, and all that began after it.
func rewind(live []schema.Step, old schema.RunNotes, run schema.RunState) schema.RunNotes {
	notes := schema.RunNotes{Pass: run.Pass, IDPass: old.IDPass, Void: slices.Clone(old.Void)}
	undone := false
	from := int32(math.MaxInt32)
	for _, s := range live {
		undone = undone || s.Kind == schema.UndoStep
		if s.Kind == schema.UndoStep && s.State != schema.Succeeded && run.From == "" {
			notes.Undoing = s.Ending
		}
		if s.Name == run.From {
			from = s.Seq
		}
	}
	switch {
	case notes.Undoing != "":
		notes.Fatal = old.Fatal
	case undone || run.From != "":
		notes.IDPass = run.Pass // an outside system would take the old id for a repeat
	}
	for _, s := range live {
		isUndo := s.Kind == schema.UndoStep
		void := isUndo && s.State != schema.Succeeded
		if notes.Undoing == "" {
			_, fatal := slices.BinarySearch(old.Fatal, s.Seq)
			void = s.State == schema.Pending || fatal || isUndo || undone && s.AfterUndo || s.Seq >= from
		}
		if void {
			notes.Void = append(notes.Void, s.Seq)
		}
	}
	slices.Sort(notes.Void)
	return notes
}
