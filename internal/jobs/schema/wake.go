package schema

import "github.com/tenure/tenure/internal/kv"

// A Wake is a run's wake key. It is state, not an event, so no wake-up is lost: a parked run that has
// one is due, and its assignment deletes the key. The attempt then reads whatever came before that.
type Wake struct {
	Job      string
	Revision int64
}

// DeleteWake is the write that deletes the wake key of a job that is finished or gone.
func (q Queue) DeleteWake(w Wake) kv.Write {
	key := q.wakeKey(w.Job)
	return kv.Write{Verb: "delete wake key", Name: w.Job, Guards: []kv.Guard{kv.Modified(key, w.Revision)}, Ops: []kv.Op{kv.Delete(key)}}
}
