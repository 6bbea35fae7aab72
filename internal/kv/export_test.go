package kv

// Waiting is how many commits have not been sent.
func (db *DB) Waiting() int {
	db.commits.mu.Lock()
	defer db.commits.mu.Unlock()
	return len(db.commits.waiting)
}

const Crowd = crowd
