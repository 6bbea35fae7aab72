package index

import "github.com/tenure/tenure/internal/jobs/schema"

// Phases counts jobs by phase. There are so few that a list is several times as fast as a map. The zero value has
// counted none.
type Phases struct {
	names  []schema.Phase
	counts []int
}

// Add counts one job.
func (p *Phases) Add(phase schema.Phase) {
	for i, name := range p.names {
		if name == phase {
			p.counts[i]++
			return
		}
	}
	p.names = append(p.names, phase)
	p.counts = append(p.counts, 1)
}

// Map returns the counts that are not zero.
func (p *Phases) Map() map[schema.Phase]int {
	counts := make(map[schema.Phase]int, len(p.names))
	for i, name := range p.names {
		counts[name] = p.counts[i]
	}
	return counts
}
