package kv_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure/tenure/internal/kv"
	. "github.com/tenure/tenure/internal/testkit"
)

// A brittle stream breaks after so many messages.
type brittle struct {
	grpc.ClientStream
	left *int
}

func (s brittle) RecvMsg(m any) error {
	if *s.left--; *s.left < 0 {
		return status.Error(codes.Unimplemented, "as on an older etcd")
	}
	return s.ClientStream.RecvMsg(m)
}

func TestListingIsOneRevisionWhereverItsStreamBreaks(t *testing.T) {
	t.Parallel()
	for _, messages := range []int{0, 3, math.MaxInt} {
		etcd, left := Start(t), messages
		db := intercepted(t, etcd, grpc.WithChainStreamInterceptor(
			func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				stream, err := next(ctx, desc, cc, method, opts...)
				if strings.HasSuffix(method, "RangeStream") {
					stream = brittle{stream, &left}
				}
				return stream, err
			}))
		var want, got []string
		var writes []kv.Write
		for i := range 3000 {
			want = append(want, fmt.Sprintf("/k/%04d", i))
			writes = append(writes, kv.Write{Verb: "put", Ops: []kv.Op{{Key: want[i]}}})
		}
		Must(db.Committer().CommitEach(Context(t), writes))(t)
		for e, err := range db.Reader().Scan(Context(t), kv.Prefix("/k/")) {
			require.NoError(t, err)
			if got = append(got, e.Key); len(got) == 1 {
				etcd.Delete("/k/")
			}
		}
		require.Equal(t, want, got)
		require.Less(t, left, messages, "it tried the stream")
	}
}
