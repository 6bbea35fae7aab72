package engine

import (
	"errors"
	"fmt"
)

// maxLeftOutNamed bounds the jobs that an error names.
const maxLeftOutNamed = 5

// LeftOut is the jobs that an action on many could not reach.
type LeftOut struct {
	count int
	first []error
}

// Add notes one.
func (l *LeftOut) Add(id string, why error) {
	l.count++
	if len(l.first) < maxLeftOutNamed {
		l.first = append(l.first, fmt.Errorf("job %.400q: %w", id, why))
	}
}

// Err is nil if no job was left out.
func (l *LeftOut) Err() error {
	if l.count == 0 {
		return nil
	}
	return fmt.Errorf("%d of the jobs had to be left out:\n%w", l.count, errors.Join(l.first...))
}
