package kv

import (
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

type test uint8

const (
	createdAt test = iota
	modifiedAt
	present
	valueIs
	valueIsNot
	versionBelow
)

// A condition is the part of a guard that etcd checks.
type condition struct {
	Span
	test     test
	revision int64 // or a version
	value    string
	// readsValue has a refusal show the key's value, even if the test does not need it.
	readsValue bool
}

// A Guard is a condition on one key, or on the emptiness of a range.
type Guard struct {
	condition

	// Err is what the commit fails with if the condition does not hold.
	Err error
	// Explain, if set, replaces Err by an error made from what was found.
	Explain func(found Entry) error
	// Seed, if set, is put at the key in the same commit when the key is absent,
	// and the guard then counts as held.
	Seed string

	origin   bool // if it fails, the others say nothing: see [Committer.localize]
	waivable bool
	fence    bool
	broken   func()
	rebuild  func(found Entry) Write // see [Guard.OrRebuild]
}

// Absent holds while key does not exist.
func Absent(key string) Guard { return Created(key, 0).Or(ErrExists) }

// Empty holds while span has no keys. etcd loads all the keys that it does have.
func Empty(span Span) Guard { return Guard{condition: condition{Span: span}, Err: ErrExists} }

// Present holds while key exists.
func Present(key string) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: present}, Err: ErrNotFound}
}

// Created holds while key is the incarnation that was created at revision.
func Created(key string, revision int64) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: createdAt, revision: revision}, Err: ErrNotFound}
}

// Modified holds while key was last written at revision, or is absent if
// revision is zero.
func Modified(key string, revision int64) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: modifiedAt, revision: revision}, Err: ErrConflict}
}

// ValueIs holds while key exists and has the value.
func ValueIs(key, value string) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: valueIs, value: value}, Err: ErrConflict}
}

// ValueIsNot holds while key exists and has another value.
func ValueIsNot(key, value string) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: valueIsNot, value: value}, Err: ErrConflict}
}

// WrittenFewerThan holds while key has been written fewer than so many times since it was last absent.
func WrittenFewerThan(key string, times int64) Guard {
	return Guard{condition: condition{Span: Span{Key: key}, test: versionBelow, revision: times}, Err: ErrConflict}
}

// Waivable returns g such that it is left out of a commit in which some write [Write.Waives] its key.
func (g Guard) Waivable() Guard {
	g.waivable = true
	return g
}

// Or returns g failing with err.
func (g Guard) Or(err error) Guard {
	g.Err = err
	return g
}

// OrExplain returns g failing with the error that explain makes from the key and its value.
func (g Guard) OrExplain(explain func(found Entry) error) Guard {
	g.Explain = explain
	g.readsValue = true
	return g
}

// AsFence returns g as a fence: it fails with [ErrFenced], ahead of any other
// guard. broken, if not nil, is called when a commit finds that it has failed.
func (g Guard) AsFence(broken func()) Guard {
	g.Err = ErrFenced
	g.fence = true
	g.broken = broken
	return g
}

// validate refuses a fence whose token is zero, which would hold exactly when
// nobody leads.
func (g Guard) validate() error {
	switch {
	case g.fence && g.revision <= 0:
		return fmt.Errorf("%w: the token is %d, and must be positive", ErrFenced, g.revision)
	case g.Key == "":
		return fmt.Errorf("%w: the key is empty", g.Err)
	}
	return nil
}

func (g Guard) failure(found Entry) error {
	if g.Explain != nil {
		return g.Explain(found)
	}
	return g.Err
}

func (c condition) compare() *pb.Compare {
	compare := &pb.Compare{Key: []byte(c.Key), RangeEnd: []byte(c.End)}
	switch c.test {
	case createdAt, present:
		compare.Target = pb.Compare_CREATE
		compare.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: c.revision}
	case modifiedAt:
		compare.Target = pb.Compare_MOD
		compare.TargetUnion = &pb.Compare_ModRevision{ModRevision: c.revision}
	case versionBelow:
		compare.Target = pb.Compare_VERSION
		compare.TargetUnion = &pb.Compare_Version{Version: c.revision}
		compare.Result = pb.Compare_LESS
	case valueIs, valueIsNot:
		compare.Target = pb.Compare_VALUE
		compare.TargetUnion = &pb.Compare_Value{Value: []byte(c.value)}
	}
	if c.test == present || c.test == valueIsNot {
		compare.Result = pb.Compare_NOT_EQUAL
	}
	return compare
}

// probe reads what [condition.holds] needs, at a revision or, for zero, now.
func (c condition) probe(revision int64) *pb.RequestOp {
	read := c.read(revision)
	read.GetRequestRange().Limit = 1
	read.GetRequestRange().KeysOnly = !c.readsValue && c.test != valueIs && c.test != valueIsNot
	return read
}

// holds decides as etcd does.
func (c condition) holds(found Entry) bool {
	switch c.test {
	case createdAt:
		return found.Created == c.revision
	case modifiedAt:
		return found.Modified == c.revision
	case versionBelow:
		return found.Version < c.revision
	case present:
		return found.Exists()
	default:
		return found.Exists() && (string(found.Value) == c.value) == (c.test == valueIs)
	}
}
