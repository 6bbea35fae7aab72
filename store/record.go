package store

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/kv"
)

// A Record is a value as it was read. Change Value and pass the record to
// [Collection.Update]; the other fields are for reading.
type Record[T any] struct {
	Name  string
	Value T
	// Revision is the revision of the last write.
	Revision int64
	// Incarnation is the revision of the create. A record that is deleted and
	// created again has a new one.
	Incarnation int64
	// Generation starts at 1, and grows when Value changes or deletion begins.
	Generation int64
	// Finalizers hold back the record's deletion.
	Finalizers []string
	// Deleting says that the record was deleted, and waits for its finalizers.
	Deleting bool

	in     untyped
	stored []byte
}

// An envelope is a record as it is stored.
type envelope struct {
	Generation int64           `json:"generation"`
	Finalizers []string        `json:"finalizers,omitempty"`
	Deleting   bool            `json:"deleting,omitempty"`
	Value      json.RawMessage `json:"value"`
}

// maxValueDepth leaves room for the envelope within the nesting that encoding/json can read.
const maxValueDepth = 9999

// encodeValue writes a user's value, and refuses one that could not be read back.
func encodeValue[T any](value T, unknown lossless.Unknown) ([]byte, error) {
	data, err := lossless.Encode(value, unknown)
	if err != nil {
		return nil, check.Invalid(err)
	}
	return data, check.Depth("the value", data, maxValueDepth)
}

// decodeRecord fills in what it can of a corrupt record, which is enough to
// delete it.
func decodeRecord[T any](in untyped, name string, e kv.Entry) (Record[T], error) {
	r := Record[T]{Name: name, Revision: e.Modified, Incarnation: e.Created, in: in, stored: e.Value}
	var env envelope
	err := json.Unmarshal(e.Value, &env)
	if err == nil {
		r.Generation = env.Generation
		r.Finalizers = env.Finalizers
		r.Deleting = env.Deleting
		err = lossless.Unmarshal(env.Value, &r.Value)
	}
	if err != nil {
		return r, kv.Corrupt(e.Key, err)
	}
	return r, nil
}

// open returns the envelope as it was read, whatever was done to r since.
func (r Record[T]) open() (envelope, lossless.Unknown, error) {
	return kv.Decode[envelope](kv.Entry{Key: r.key(), Value: r.stored, Created: r.Incarnation})
}

func (r Record[T]) key() string { return r.in.key(kv.Records, r.Name) }

func (r Record[T]) scope() string { return r.in.owner.Scope + kv.Scope(r.in.name, r.Name) }

// deletingKey exists while the record waits for its finalizers. It lets a guard
// ask "alive?" without conflicting with edits.
func (r Record[T]) deletingKey() string {
	return r.in.owner.DB.Root().Key(kv.Records + r.scope() + "deleting")
}

// write starts a write about r. It carries an error unless r was really read.
func (r Record[T]) write(verb string) kv.Write {
	w := r.in.write(verb, r.Name)
	if r.in.owner.DB == nil || r.Revision <= 0 || r.Incarnation <= 0 {
		w.Verb = verb + " record"
		w.Err = check.Refuse("the record was not read from a store")
	}
	return w
}

func (r Record[T]) unchanged() kv.Guard {
	g := kv.Modified(r.key(), r.Revision)
	incarnation := r.Incarnation
	g.Explain = func(found kv.Entry) error {
		if found.Created != incarnation {
			return ErrNotFound
		}
		return ErrConflict
	}
	return g
}

// Unchanged is a guard that holds while the record is exactly as it was read.
func (r Record[T]) Unchanged() Write {
	w := r.write("guard on unchanged")
	w.Guards = []kv.Guard{r.unchanged()}
	return hide(w)
}

// Alive is a guard that holds while this incarnation exists and neither it nor
// an owner of it is being deleted. Edits do not break it.
func (r Record[T]) Alive() Write {
	w := r.write("guard on live")
	w.Guards = kv.Reveal(r.AsOwner()).Alive
	return hide(w)
}

// An Owner names one incarnation of a record, as the owner of other records
// ([Owned]) and of elections.
type Owner struct{ opaqueRef }

type opaqueRef = kv.Opaque[kv.Ref]

// AsOwner returns this incarnation as an owner.
func (r Record[T]) AsOwner() Owner {
	if r.write("").Err != nil {
		return Owner{}
	}
	owner := fmt.Sprintf("%s %q", r.in.name, r.Name)
	return kv.Hide[Owner](kv.Ref{DB: r.in.owner.DB, Scope: r.scope(), Incarnation: r.Incarnation, Alive: append(slices.Clip(r.in.owner.Alive),
		kv.Created(r.key(), r.Incarnation).Or(fmt.Errorf("%w: %s was deleted", ErrNotFound, owner)),
		kv.Absent(r.deletingKey()).Or(fmt.Errorf("%w: %s is being deleted", ErrNotFound, owner)))})
}
