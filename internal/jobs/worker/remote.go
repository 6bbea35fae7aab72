package worker

import "context"

// A Remote is the other process for which a pool works. The pool's handlers only pass its jobs on.
type Remote struct {
	// Name takes the place of the node's, in the pool's keys and in its jobs' errors and logs.
	Name string
	// Tenant, unless it is empty, is the only one whose jobs the pool takes.
	Tenant string
	// Shares says that the kinds' defaults, which hold in every queue, are its to store.
	Shares bool
	// Alive ends when that process is no longer heard from. The sessions end with it, so their attempts are lost.
	Alive context.Context
	// Patient ends the grace period of a stop, if it ends before that.
	Patient context.Context
	// Slots is that process's.
	Slots *RemoteSlots
}

// RemoteSlots is the slots of a remote process. After it has reconnected, the handlers of its earlier connections can still hold some.
type RemoteSlots struct {
	slots *slots
	busy  int // under the mutex of the slots
}

// NewRemoteSlots returns so many, all free.
func NewRemoteSlots(total int) *RemoteSlots { return &RemoteSlots{slots: newSlots(total)} }

// SetBusy says how many those handlers hold. A job that finds none free waits, or is handed back, before its attempt begins.
func (r *RemoteSlots) SetBusy(busy int) {
	s := r.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	busy = min(max(busy, 0), s.total)
	s.free += r.busy - busy
	r.busy = busy
	s.dispense()
}

func (c *Config) slots() *slots {
	if c.Remote != nil {
		return c.Remote.Slots.slots
	}
	return newSlots(c.TotalCapacity)
}

// node is the name under which the pool works.
func (c *Config) node() string {
	if c.Remote != nil {
		return c.Remote.Name
	}
	return c.DB.Process().Node
}
