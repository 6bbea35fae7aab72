package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A Code says what kind of failure an error is. Unlike its text, it stays the same from release to release.
type Code string

// The codes.
const (
	Invalid          Code = "invalid"
	TooLarge         Code = "too_large"
	Unauthenticated  Code = "unauthenticated"
	Forbidden        Code = "forbidden"
	NotFound         Code = "not_found"
	MethodNotAllowed Code = "method_not_allowed"
	Exists           Code = "exists"
	Conflict         Code = "conflict" // it has changed since it was read
	WrongState       Code = "wrong_state"
	HasWork          Code = "has_work" // a delete would lose work, and was not forced
	IDTaken          Code = "id_taken"
	BatchClosed      Code = "batch_closed"
	InUse            Code = "in_use"
	QueueFull        Code = "queue_full"
	TenantFull       Code = "tenant_full"
	DeadLettersFull  Code = "dead_letters_full"
	TopicFull        Code = "topic_full"
	Busy             Code = "busy" // try again later
	Unavailable      Code = "unavailable"
	UnknownOutcome   Code = "unknown_outcome" // the write may or may not have been applied
	NoSpace          Code = "no_space"
	NoArchive        Code = "no_archive" // the answer needs the archive, which cannot be read
	NoBlobs          Code = "no_blobs"   // the place for large payloads cannot be reached, or is full
	NoKey            Code = "no_key"
	Corrupt          Code = "corrupt"
	Internal         Code = "internal"
)

// A meaning ties a code to its status, and to the library's errors.
type meaning struct {
	code   Code
	status int
	errs   []error
}

// meanings has the narrower codes first.
var meanings = []meaning{
	{code: UnknownOutcome, status: http.StatusServiceUnavailable, errs: []error{store.ErrUnknown}},
	{code: Unavailable, status: http.StatusServiceUnavailable, errs: []error{store.ErrUnavailable, store.ErrClosed, context.Canceled, context.DeadlineExceeded}},
	{code: NoSpace, status: http.StatusInsufficientStorage, errs: []error{store.ErrNoSpace}},
	{code: NotFound, status: http.StatusNotFound, errs: []error{store.ErrNotFound}},
	{code: NoArchive, status: http.StatusServiceUnavailable, errs: []error{store.ErrNoArchive}},
	{code: NoBlobs, status: http.StatusServiceUnavailable, errs: []error{store.ErrNoBlobs}},
	{code: IDTaken, status: http.StatusConflict, errs: []error{scheduler.ErrIDTaken}},
	{code: BatchClosed, status: http.StatusConflict, errs: []error{scheduler.ErrBatchClosed}},
	{code: InUse, status: http.StatusConflict, errs: []error{scheduler.ErrCalendarInUse, webhook.ErrInUse}},
	{code: Exists, status: http.StatusConflict, errs: []error{store.ErrExists}},
	{code: Conflict, status: http.StatusConflict, errs: []error{store.ErrConflict}},
	{code: WrongState, status: http.StatusConflict, errs: []error{scheduler.ErrState}},
	{code: TooLarge, status: http.StatusRequestEntityTooLarge, errs: []error{store.ErrTooLarge}},
	{code: TenantFull, status: http.StatusTooManyRequests, errs: []error{scheduler.ErrTenantFull}},
	{code: DeadLettersFull, status: http.StatusTooManyRequests, errs: []error{scheduler.ErrDeadLettersFull}},
	{code: QueueFull, status: http.StatusTooManyRequests, errs: []error{scheduler.ErrQueueFull}},
	{code: TopicFull, status: http.StatusTooManyRequests, errs: []error{webhook.ErrTopicFull}},
	{code: Invalid, status: http.StatusBadRequest, errs: []error{store.ErrInvalid}},
	{code: NoKey, status: http.StatusInternalServerError, errs: []error{webhook.ErrNoKey}},
	{code: Corrupt, status: http.StatusInternalServerError, errs: []error{store.ErrCorrupt}},
	{code: HasWork, status: http.StatusConflict},
	{code: Busy, status: http.StatusTooManyRequests},
	{code: Unauthenticated, status: http.StatusUnauthorized},
	{code: Forbidden, status: http.StatusForbidden},
	{code: MethodNotAllowed, status: http.StatusMethodNotAllowed},
}

// Codes returns all that there are.
func Codes() []Code {
	codes := []Code{Internal}
	for _, m := range meanings {
		codes = append(codes, m.code)
	}
	slices.Sort(codes)
	return codes
}

func (c Code) meaning() meaning {
	if i := slices.IndexFunc(meanings, func(m meaning) bool { return m.code == c }); i >= 0 {
		return meanings[i]
	}
	return meaning{code: c, status: http.StatusInternalServerError}
}

// Status is the code's HTTP status.
func (c Code) Status() int { return c.meaning().status }

// CodeOf returns the code of any error of the library or of a client, and nothing for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	for _, m := range meanings {
		if slices.ContainsFunc(m.errs, func(target error) bool { return errors.Is(err, target) }) {
			return m.code
		}
	}
	return Internal
}

// An Error is the answer of an operation that has failed. It matches the library's error for its code, such as [store.ErrNotFound].
type Error struct {
	Message string `json:"error"`
	Code    Code   `json:"code"`
	// Field is the key that is at fault, if the failure is about one.
	Field string `json:"field,omitempty"`
	// Unknown is what the answer would have been, with [UnknownOutcome]. It has any id or secret that was generated.
	Unknown json.RawMessage `json:"unknown,omitempty"`
	// Receipts says which of many jobs or events were stored, and Applied which steps of a file were carried out.
	Receipts []Receipt `json:"receipts,omitempty"`
	Applied  *Applied  `json:"applied,omitempty"`
}

// ErrorOf returns any error as an answer.
func ErrorOf(err error) *Error {
	var answer Error
	if e, ok := errors.AsType[*Error](err); ok {
		answer = *e
	}
	answer.Message = err.Error()
	answer.Code = CodeOf(err)
	return &answer
}

func (e *Error) Error() string { return e.Message }

// Is matches the library's error for its code.
func (e *Error) Is(target error) bool {
	errs := e.Code.meaning().errs
	if e.Code == Unavailable {
		errs = errs[:1] // the others would be about the caller's own store and context
	}
	return slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, target) })
}

// ServeHTTP answers a request with the error, as the API does.
func (e *Error) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch e.Code {
	case Busy:
		w.Header().Set("Retry-After", "1")
	case Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Bearer realm="tenure"`)
	}
	w.WriteHeader(e.Code.Status())
	data, _ := show.JSON(e, "") // it holds only what was JSON before
	_, _ = w.Write(data)        // the client has gone
}
