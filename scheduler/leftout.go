package scheduler

import (
	"errors"
	"fmt"
)

// maxLeftOutNamed bounds the jobs that an error names.
const maxLeftOutNamed = 5

// leftOut is the jobs that an action on many could not reach.
type leftOut struct {
	count int
	first []error
}

func (l *leftOut) add(id string, why error) {
	l.count++
	if len(l.first) < maxLeftOutNamed {
		l.first = append(l.first, fmt.Errorf("job %.400q: %w", id, why))
	}
}

// err is nil if no job was left out.
func (l *leftOut) err() error {
	if l.count == 0 {
		return nil
	}
	return fmt.Errorf("%d of the jobs had to be left out:\n%w", l.count, errors.Join(l.first...))
}
