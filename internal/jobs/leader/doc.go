// Package leader is one term's loop around a queue's dispatcher. It never sees a worker, only
// the workers' keys in etcd.
//
// The mirror gives the queue's keys to the dispatcher, the loop in leader.go asks that for a
// plan, and the writer commits the plan. The decisions are all in package dispatch, and the
// writes all come from package schema.
//
// Every commit carries the term's fence, so a leader that has been replaced changes nothing.
// The scheduler's clock says what is due. A wrong clock makes jobs early or late, but repeats
// no tick.
package leader
