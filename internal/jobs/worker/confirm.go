package worker

import "slices"

// A note can be old by the time that it is read, and its job cancelled or recovered since. The
// reads here only spare needless runs of a handler. Safety comes from the fence.

// confirmAndStart starts the attempts whose jobs are still theirs, and ends the others.
func confirmAndStart(s *session, attempts []*attempt) {
	if slices.ContainsFunc(attempts, (*attempt).hasCopy) {
		lastCancel, err := s.stored.ReadLastCancel(s.ctx, s.worker.DB.Reader())
		if err == nil {
			attempts = startFromCopies(attempts, lastCancel)
		}
	}
	ids := make([]string, len(attempts))
	for i, a := range attempts {
		ids[i] = a.id.job
	}
	jobs, err := s.loadJobs(ids...)
	for i, a := range attempts {
		if err != nil || jobs[i].Revision != a.id.token {
			go a.end()
			continue
		}
		a.job = jobs[i]
		s.line.add(a)
	}
}

// startFromCopies starts the attempts whose note came after the given revision, and has a copy
// of the whole job. It returns the rest.
func startFromCopies(attempts []*attempt, after int64) (rest []*attempt) {
	for _, a := range attempts {
		if !a.hasCopy() || a.id.token <= after {
			rest = append(rest, a)
			continue
		}
		a.assigned.DecodeInto(&a.job, a.id.token)
		a.session.line.add(a)
	}
	return rest
}

func (a *attempt) hasCopy() bool { return a.assigned.Record != nil }
