package leader

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// Whatever is stored under a queue, its leader goes on assigning the other jobs.
func FuzzStoredRecords(f *testing.F) {
	f.Add("jobs/j", []byte(`{"kind":"k","state":"running","worker":"gone","key":"a","key_limit":-1,"schedule":"s"}`))
	f.Add("jobs/j", []byte(`{"kind":"k","state":"new","at":-5}`))
	f.Add("schedules/s", []byte(`{"cron":"@every 1s","jitter":-1,"missed":"all","max_missed":-7,"since":1799999000000000}`))
	f.Add("positions/s", []byte(`{"incarnation":1,"through":-1}`))
	f.Add("workers/w/", []byte(`{"kinds":["k"],"capacity":-1}`))
	f.Add("jobs/j", []byte(`{"kind":"k","state":"pending","tenant":"t","batch":"none","expires":1,"run":{"parked":true,"ending":"pending"},"parent":{}}`))
	f.Add("tenants/t", []byte(`{"weight":-1,"concurrency":-1,"rate":-1e300,"burst":-1,"max_backlog":-1}`))
	f.Add("tenant-rates/t", []byte(`9223372036854775807`))
	f.Add("batches/b", []byte(`{"state":"closed","deadline":-1,"since":-1,"counted":{"failed":-2},"parent":{}}`))
	f.Add("calendars/c", []byte(`{"dates":["2027-13-45"],"ranges":[{"from":9,"to":1}]}`))
	f.Add("schedules/s", []byte(`{"cron":"RRULE:FREQ=DAILY","dialect":"aws","calendar":"none","blocked":"previous"}`))
	f.Add("wakes/sound", []byte(`?`))
	f.Add("rate", []byte(`-1`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		m := &mirror{queue: schema.NewQueue("", "q"), log: zap.NewNop()}
		entries := []kv.Entry{
			{Key: key, Value: value},
			{Key: "jobs/sound", Value: []byte(`{"kind":"sound","state":"pending"}`)},
			{Key: "workers/sound/", Value: []byte(`{"kinds":["sound"],"capacity":9}`)},
			{Key: "config", Value: []byte(`{}`)},
		}
		for i := range entries {
			entries[i].Key = m.queue.Span().Key + entries[i].Key
			entries[i].Created, entries[i].Modified = 1, 1
		}
		m.apply(kv.Update{Reset: true, Entries: entries, Revision: 1})
		var assigned []schema.Job
		for _, a := range m.dispatcher.Step(stamp.Time(1_800_000_000_000_000)).Assignments {
			assigned = append(assigned, a.Jobs...)
		}
		require.NotEmpty(t, assigned)
	})
}
