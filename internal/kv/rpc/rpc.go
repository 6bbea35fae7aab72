// Package rpc gives calls to etcd their deadlines and retries, and turns their
// errors into ones that say what happened.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
)

// The errors that packages lease and store export.
var (
	ErrUnavailable = errors.New("etcd is unreachable or not answering")
	ErrNoSpace     = errors.New("etcd has reached its quota: run \"tenure recover-space\", after purging jobs if live data fills it")
	ErrClosed      = errors.New("closed")
)

// Options are the call options of every call. The first two are clientv3's.
func Options() []grpc.CallOption {
	return []grpc.CallOption{grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.ForceCodecV2(codec{})}
}

// Conn returns the client's connection. Tenure talks to it directly, because
// clientv3 hides when a renewal was sent and buffers watches without limit.
func Conn(client *clientv3.Client) (*grpc.ClientConn, error) {
	switch {
	case client == nil:
		return nil, check.Refuse("the etcd client is nil")
	case client.ActiveConnection() == nil:
		return nil, check.Refuse("the etcd client has no gRPC connection: an in-process client will not do")
	}
	return client.ActiveConnection(), nil
}

// Lifetime returns a context that ends with [ErrClosed] when the client is
// closed or the returned function is called, with a reason or nil.
func Lifetime(client *clientv3.Client, owner string) (context.Context, func(reason error)) {
	ctx, cancel := context.WithCancelCause(context.Background())
	unhook := context.AfterFunc(client.Ctx(), func() { cancel(fmt.Errorf("the etcd client is %w", ErrClosed)) })
	return ctx, func(reason error) {
		unhook()
		cancel(errors.Join(fmt.Errorf("the %s is %w", owner, ErrClosed), reason))
	}
}

// WithTimeout gives a deadline of the library's own to work that waits only for etcd. If the deadline passes
// between two calls, [Ended] still matches [ErrUnavailable], and so loops go on trying.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, errTimedOut)
}

var errTimedOut = fmt.Errorf("%w: %w", ErrUnavailable, context.DeadlineExceeded)

// TryTimeout is how long the nth try of a call, counted from 0, may take. The
// first is short, to leave a frozen endpoint quickly; later ones grow, so that a
// call that is merely slow gets through.
func TryTimeout(timeout time.Duration, n int) time.Duration {
	return min(timeout, timeout/8*time.Duration(n+1))
}

// Do repeats a call that is safe to repeat until etcd answers it, for at most
// timeout.
func Do[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	if ctx.Err() != nil {
		return *new(T), Ended(ctx) // etcd was not asked, so it is not to blame
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var pace backoff.Loop
	for n := 0; ; n++ {
		reply, err := Once(ctx, TryTimeout(timeout, n), call)
		if err == nil || Refused(err) {
			return reply, err
		}
		if !pace.Wait(ctx) {
			return reply, GaveUp(ctx, err)
		}
	}
}

// Once makes one call with a deadline.
func Once[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := call(ctx)
	err = rpctypes.Error(err)
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = ErrNoSpace
	}
	return reply, err
}

// Refused reports whether err is etcd's answer to the request itself, so that
// sending it again at once is pointless. It does not say that a write was not
// applied: a full etcd refuses writes that it has stored.
func Refused(err error) bool {
	switch {
	case errors.Is(err, ErrNoSpace), errors.Is(err, ErrClosed):
		return true
	case errors.Is(err, ErrUnavailable), errors.Is(err, rpctypes.ErrTooManyRequests),
		errors.Is(err, rpctypes.ErrAuthOldRevision), errors.Is(err, rpctypes.ErrInvalidAuthToken):
		return false
	}
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	switch code {
	case codes.InvalidArgument, codes.NotFound, codes.OutOfRange, codes.PermissionDenied,
		codes.Unauthenticated, codes.ResourceExhausted, codes.Unimplemented:
		return true
	default:
		return false
	}
}

// GaveUp explains a wait for etcd that ended with ctx. last is the latest
// failure, if there was one.
func GaveUp(ctx context.Context, last error) error {
	err := Ended(ctx)
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	if !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	switch {
	case last == nil:
		return err
	case errors.Is(last, ErrUnavailable):
		return last
	}
	return fmt.Errorf("%w (last error: %s)", err, last.Error())
}

// Ended is the error of a finished context. It matches both ctx.Err() and the
// cause.
func Ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}
