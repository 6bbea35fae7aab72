package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/wake"
)

func TestPace(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		handler, apart time.Duration // apart is the time between two ends
		least, most    int
	}{
		"no-op handlers":                {handler: time.Microsecond, apart: 10 * time.Microsecond, least: 800, most: 800},
		"10 ms handlers":                {handler: 10 * ms, apart: 200 * time.Microsecond, least: 50, most: 200},
		"slow handlers":                 {handler: time.Second, apart: 10 * ms},
		"slow handlers, ending at once": {handler: time.Second, apart: time.Microsecond},
		"few jobs":                      {handler: time.Microsecond, apart: 20 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			p := &pace{offerChanged: wake.New()}
			p.offer(100)
			now := time.Now()
			for range 2000 {
				now = now.Add(c.apart)
				p.add(now.Add(-4*ms-c.handler), now.Add(-4*ms), now)
			}
			require.GreaterOrEqual(t, p.offer(100), c.least)
			require.LessOrEqual(t, p.offer(100), c.most)
		})
	}
}

func TestTheLineStartsByPriorityAndThenByTheTenantsPartThatRuns(t *testing.T) {
	l := newLine(&pace{})
	slow, fast, other := &tenantCount{running: 6, held: 10}, &tenantCount{running: 2, held: 10}, &tenantCount{running: 1, held: 2}
	for _, tenant := range []*tenantCount{slow, other, fast} {
		l.group(0, tenant)
	}
	require.Same(t, fast, l.groups[l.nextGroup()].tenant)
	l.group(1, slow)
	require.Same(t, slow, l.groups[l.nextGroup()].tenant)
}
