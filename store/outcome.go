package store

import "github.com/tenure/tenure/internal/kv"

// An Outcome says what became of one job or event that was handed over.
type Outcome uint8

// The outcomes.
const (
	// NotStored means that it certainly was not stored.
	NotStored = Outcome(kv.NotApplied)
	// Stored means that it was stored.
	Stored = Outcome(kv.Applied)
	// Duplicate means that its id was taken, and nothing was changed.
	Duplicate = Outcome(kv.Existed)
	// Unknown means that its commit failed with [ErrUnknown].
	Unknown = Outcome(kv.Unknown)
	// Replaced means that it was stored in place of one with its id.
	Replaced = Unknown + 1
)

// String is the outcome in lower case.
func (o Outcome) String() string {
	switch o {
	case Stored:
		return "stored"
	case Duplicate:
		return "duplicate"
	case Unknown:
		return "unknown"
	case Replaced:
		return "replaced"
	default:
		return "not stored"
	}
}
