package schema

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// This file says which parts of a job are users' content, and so pass through package payload. Everything else here takes
// content as it is stored.

// UniqueArgsPrefix starts the unique key that is a digest of a job's arguments.
const UniqueArgsPrefix = Reserved + "args:"

// maxInlineArgs is the most that etcd takes of the arguments of a job and all its follow-ups.
const maxInlineArgs = 2 * payload.MaxInput

// StoresAsIs reports whether the template needs no [Template.Sealed].
func (t *Template) StoresAsIs(k *payload.Keeper) bool {
	return t == nil || k.StoresAsIs(t.Args) && t.OnFailure.StoresAsIs(k) && t.OnCancel.StoresAsIs(k) && t.ArgsSize() <= maxInlineArgs
}

// Clone returns a template that shares no arguments with t, whose owner may then reuse their memory.
func (t *Template) Clone() *Template {
	if t == nil {
		return nil
	}
	clone := *t
	clone.Args = bytes.Clone(t.Args)
	clone.OnFailure = t.OnFailure.Clone()
	clone.OnCancel = t.OnCancel.Clone()
	return &clone
}

// Sealed returns the template as it is stored. was is the stored one that it replaces, or nil. Arguments that are as they
// were keep their stored form, so that putting the same again changes nothing.
func (t *Template) Sealed(s *payload.Sealer, was *Template) *Template {
	room := maxInlineArgs
	return t.sealed(s, was, &room)
}

func (t *Template) sealed(s *payload.Sealer, was *Template, room *int) *Template {
	if t == nil {
		return nil
	}
	if was == nil {
		was = &Template{}
	}
	stored := *t
	what := "Args"
	if *room < payload.MaxInput && len(t.Args) <= payload.MaxInput {
		what = "Args, in the room that is left with those of OnFailure and OnCancel,"
	}
	if t.hasArgsOf(s, was) {
		stored.Args = was.Args
	} else {
		stored.Args = s.Value(t.Tenant, what, t.Args, min(*room, payload.MaxInput))
	}
	if payload.BlobsIn(stored.Args) == nil {
		*room -= len(t.Args)
	}
	stored.Needs = s.Needs() | payload.NeedsOf(stored.Args)
	if digest, isOfArgs := strings.CutPrefix(t.Unique, UniqueArgsPrefix); isOfArgs {
		stored.Unique = UniqueArgsPrefix + s.Digest(t.Tenant, digest)
	}
	stored.OnFailure = t.OnFailure.sealed(s, was.OnFailure, room)
	stored.OnCancel = t.OnCancel.sealed(s, was.OnCancel, room)
	return &stored
}

// hasArgsOf also reports false for arguments that are yet to be encrypted.
func (t *Template) hasArgsOf(s *payload.Sealer, stored *Template) bool {
	return payload.IsToken(stored.Args) && stored.Needs.Covers(s.Needs()) && bytes.Equal(s.Opener(t.Tenant).Value(stored.Args), t.Args)
}

// Opened is the inverse of [Template.Sealed], but for a unique key.
func (t *Template) Opened(o *payload.Opener) *Template {
	if t == nil {
		return nil
	}
	opened := *t
	opened.Args = o.ValueOf(t.Tenant, t.Args)
	opened.Needs = 0
	opened.OnFailure = t.OnFailure.openedFollowUp(o)
	opened.OnCancel = t.OnCancel.openedFollowUp(o)
	return &opened
}

// openedFollowUp leaves out one whose tenant has been erased, so that the work of another tenant which has it can still be read.
func (t *Template) openedFollowUp(o *payload.Opener) *Template {
	earlier := o.Err
	o.Err = nil
	opened := t.Opened(o)
	if errors.Is(o.Err, payload.ErrErased) {
		opened = nil
		o.Err = nil
	}
	o.Err = cmp.Or(earlier, o.Err)
	return opened
}

// Sealed is [Template.Sealed] for the follow-ups of a batch.
func (s BatchSetup) Sealed(seal *payload.Sealer) BatchSetup {
	s.keyedDigest = seal.Digest("", s.digest())
	s.Then = s.Then.Sealed(seal, nil)
	s.OnSuccess = s.OnSuccess.Sealed(seal, nil)
	s.OnFailure = s.OnFailure.Sealed(seal, nil)
	return s
}

// keyedCausePrefix starts the cause of an error that is encrypted.
const keyedCausePrefix = "encrypted:"

// Keyed is the cause as it is stored with an error that is encrypted, or empty if the process does not encrypt.
func (c Cause) Keyed(k *payload.Keeper) Cause {
	if digest := k.Digest(string(c)); digest != "" {
		return Cause(keyedCausePrefix + digest)
	}
	return ""
}

// IsKeyed reports whether it is such a cause.
func (c Cause) IsKeyed() bool { return strings.HasPrefix(string(c), keyedCausePrefix) }

// SealError returns a handler's error as it is stored. An encrypted one has its cause as its first line, so dead letters are
// grouped without any key.
func SealError(s *payload.Sealer, tenant, text string) string {
	text = ErrorText(text)
	stored := s.Text(tenant, text)
	if cause := CauseOf(text).Keyed(s.Keeper()); cause != "" && text != "" {
		return string(cause) + "\n" + stored
	}
	return stored
}

// ErrorContent is a stored error without such a first line.
func ErrorContent(stored string) string {
	if cause, rest, _ := strings.Cut(stored, "\n"); Cause(cause).IsKeyed() && payload.IsToken([]byte(rest)) {
		return rest
	}
	return stored
}

// Sealed returns the log as it is stored.
func (l *AttemptLog) Sealed(s *payload.Sealer, tenant string) *AttemptLog {
	lines := string(kv.Encode("", AttemptLog{Start: l.Start, Dropped: l.Dropped, End: l.End}, nil).Value)
	stored := s.Text(tenant, lines)
	if stored == lines {
		return l
	}
	return &AttemptLog{Attempt: l.Attempt, Token: l.Token, Node: l.Node, Encrypted: stored}
}

// Open is the inverse of [AttemptLog.Sealed].
func (l *AttemptLog) Open(o *payload.Opener) {
	if l.Encrypted != "" {
		lines, _, _ := lossless.Decode[AttemptLog](o.Value([]byte(l.Encrypted))) // the opener has the error
		l.Start = lines.Start
		l.Dropped = lines.Dropped
		l.End = lines.End
	}
}

// Sealed returns the step as it is stored, but for its result.
func (s Step) Sealed(seal *payload.Sealer, tenant string) Step {
	s.Error = seal.Text(tenant, s.Error)
	room := payload.MaxOutput
	s.Job = s.Job.sealed(seal, nil, &room)
	s.replaceFits(func(extra []string) []string {
		names := strings.Join(extra, "\n")
		if stored := seal.Text(tenant, names); stored != names {
			return []string{stored}
		}
		return extra
	})
	return s
}

// Open is the inverse of [Step.Sealed].
func (s *Step) Open(o *payload.Opener) {
	s.Error = o.Text(s.Error)
	s.Job = s.Job.Opened(o)
	s.replaceFits(func(extra []string) []string { return strings.Split(o.Text(strings.Join(extra, "\n")), "\n") })
}

// replaceFits replaces the names of the fields that only the content has.
func (s *Step) replaceFits(replace func(extra []string) []string) {
	replaced := func(fit *Fit) *Fit {
		if fit == nil || len(fit.Extra) == 0 {
			return fit
		}
		return &Fit{Extra: replace(fit.Extra), Missing: fit.Missing}
	}
	s.Fit = replaced(s.Fit)
	if began := s.Began; began != nil {
		s.Began = &Beginning{Version: began.Version, Args: replaced(began.Args)}
	}
}

// Open replaces all the content of a job that has been read for a person.
func (j *FullJob) Open(o *payload.Opener) {
	for i := range j.Errors {
		j.Errors[i].Text = o.Text(ErrorContent(j.Errors[i].Text))
	}
	j.Progress = o.Value(j.Progress)
	j.Result = o.Value(j.Result)
	j.Work.Args = o.Value(j.Work.Args)
	j.Work.OnFailure = j.Work.OnFailure.openedFollowUp(o)
	j.Work.OnCancel = j.Work.OnCancel.openedFollowUp(o)
}
