package worker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// freshNote is the age up to which a note skips the confirming read. A job that was just
// cancelled may then start; its writes are still fenced.
const freshNote = 10 * time.Millisecond

var errOlderOffer = errors.New("etcd was restored to an older offer")

// An inbox turns a session's notes into attempts. Only the session's feed calls apply.
type inbox struct {
	session *session
	deleter noteDeleter

	handled       int64 // the revision up to which notes have been acted on
	offerRevision int64 // the latest that the feed has shown
}

func newInbox(s *session) *inbox { return &inbox{session: s, deleter: noteDeleter{session: s}} }

// apply acts on each note once, in the order of writing.
func (in *inbox) apply(changes []kv.Entry, revision int64) {
	s := in.session
	slices.SortStableFunc(changes, func(a, b kv.Entry) int { return cmp.Compare(a.Modified, b.Modified) })
	var noteKeys []string
	var attempts []*attempt
	allFresh := true
	for _, e := range changes {
		if s.stored.IsOwnKey(e.Key) {
			in.checkOwnKey(e)
		}
		if !e.Exists() || !s.stored.IsNote(e.Key) {
			continue
		}
		note, err := schema.DecodeNote(e)
		if err != nil {
			s.end(err) // the leader then recovers whatever the note was about
		}
		if len(note.Start) > 0 && !note.Calm {
			s.direct.holdOff(calmAfter)
		}
		noteKeys = append(noteKeys, e.Key)
		allFresh = allFresh && stamp.Now().Sub(note.Sent).Abs() < freshNote
		attempts = append(attempts, in.readNote(note, e.Modified)...)
	}
	in.handled = revision
	if allFresh {
		attempts = startFromCopies(attempts, 0)
	}
	if len(attempts) > 0 {
		s.wg.Go(func() { confirmAndStart(s, attempts) })
	}
	in.deleter.add(noteKeys)
}

func (in *inbox) checkOwnKey(e kv.Entry) {
	switch {
	case e.Modified < in.offerRevision:
		in.session.end(errOlderOffer)
	case e.Exists():
		in.session.token.Store(e.Created)
		in.offerRevision = e.Modified
	default:
		in.session.end(schema.ErrSessionGone)
	}
}

// readNote returns the attempts that a note, written at revision, calls for.
func (in *inbox) readNote(note schema.Note, revision int64) (attempts []*attempt) {
	s := in.session
	for _, job := range note.Start {
		if revision <= in.handled {
			// A restore has brought the note back. Its token must not serve a second attempt.
			note.Held = append(note.Held, schema.HeldJob{ID: job.ID, Revision: revision})
			continue
		}
		a := newAttempt(s, attemptID{job: job.ID, token: revision})
		a.assigned = job
		s.worker.attempts.add(a)
		attempts = append(attempts, a)
	}
	if note.Cancel != "" {
		in.cancel(attemptID{job: note.Cancel, token: note.Token}, revision)
	}
	for _, job := range note.Held {
		id := attemptID{job: job.ID, token: job.Revision}
		switch {
		case s.worker.attempts.has(job):
		case job.Cancelled:
			in.cancel(id, job.Revision)
		default:
			// Nearly always the job has just finished, and the confirming read shows that.
			a := newAttempt(s, id)
			a.forgotten = true
			s.worker.attempts.add(a)
			attempts = append(attempts, a)
		}
	}
	return attempts
}

// cancel acts on a cancel that was written at revision.
func (in *inbox) cancel(id attemptID, revision int64) {
	s := in.session
	standIn := newAttempt(s, id)
	standIn.interrupt(ErrCancelled)
	if s.worker.attempts.cancel(standIn, revision) {
		s.wg.Go(standIn.end)
	}
}
