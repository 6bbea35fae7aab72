package election

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// An Election names a seat that one process at a time can hold. It has no state
// of its own, and is safe for concurrent use. If it was made from bad input, its
// methods report that.
//
// Each candidate has the key <prefix>/<lease id in hex>, and the one with the
// lowest create revision leads. That revision is the token.
type Election struct {
	owner  kv.Ref
	name   string
	root   string // the prefix that is watched for it
	prefix string // of its keys, with the final slash
}

// New returns the election of that name: 1 to 256 bytes of any UTF-8.
func New(st *store.Store, name string) *Election {
	return inScope(kv.Ref{DB: (*kv.DB)(st)}, name)
}

// Bound returns an election that belongs to one incarnation of a record. It can
// be joined only while the record is alive, and its keys go in the transaction
// that removes the record.
func Bound(owner store.Owner, name string) *Election { return inScope(kv.Reveal(owner), name) }

func inScope(owner kv.Ref, name string) *Election {
	root := owner.DB.Root().Key(kv.Elections)
	return &Election{owner: owner, name: name, root: root, prefix: root + owner.Scope + kv.Escape(name) + "/"}
}

// At returns the election that concurrency.NewElection holds at prefix, which
// need not be under the store's. Candidates of both kinds can then take part,
// so a fleet can move over one process at a time. [Seats] does not show it.
func At(st *store.Store, prefix string) *Election {
	return &Election{owner: kv.Ref{DB: (*kv.DB)(st)}, name: prefix, root: prefix + "/", prefix: prefix + "/"}
}

// Name is the name that the election was given.
func (e *Election) Name() string { return e.name }

// Prefix is where the election's keys are, as concurrency.NewElection takes it.
func (e *Election) Prefix() string { return strings.TrimSuffix(e.prefix, "/") }

func (e *Election) db() *kv.DB { return e.owner.DB }

func (e *Election) check() error {
	if e == nil {
		return check.Refuse("the election is nil")
	}
	return e.wrap(errors.Join(e.db().Err(), check.Name("the name", e.name)))
}

// label names the election, with its owner, in errors and logs.
func (e *Election) label() string { return e.owner.Scope + e.name }

func (e *Election) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("election %.300q: %w", e.label(), err)
}
