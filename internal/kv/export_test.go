package kv

// Waiting is how many commits have not been sent.
func (c *Committer) Waiting() int {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	return len(c.queue.waiting)
}

const SecondLaneOps = secondLaneOps
