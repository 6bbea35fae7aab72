package store

// An Outcome says what became of one job or event that was handed over.
type Outcome uint8

// The outcomes.
const (
	// NotStored means that it certainly was not stored.
	NotStored Outcome = iota
	// Stored means that it was stored.
	Stored
	// Duplicate means that its id or its unique key was taken, and nothing was changed.
	Duplicate
	// Unknown means that its commit failed with [ErrUnknown].
	Unknown
	// Replaced means that it was stored in place of one with its id, or its debounce key.
	Replaced
)

// String is the outcome as the command and the HTTP API give it.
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
		return "not_stored"
	}
}
