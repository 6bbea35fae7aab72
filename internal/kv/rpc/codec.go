package rpc

import (
	"fmt"
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// codec is gRPC's own with another pool of buffers. gRPC's clears a whole MiB for each
// message of more than 32 KiB.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a message", v)
	}
	buffer := buffers.Get(proto.Size(message))
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], message)
	*buffer = data
	return mem.BufferSlice{mem.NewBuffer(buffer, &buffers)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a message", v)
	}
	whole := data.MaterializeToBuffer(&buffers)
	defer whole.Free()
	return proto.Unmarshal(whole.ReadOnlyData(), message)
}

// A pool keeps buffers by the power of two of their size.
type pool [bits.UintSize]sync.Pool

var buffers pool

func (p *pool) Get(length int) *[]byte {
	power := bits.Len(uint(length))
	if buffer, ok := p[power].Get().(*[]byte); ok {
		*buffer = (*buffer)[:length]
		return buffer
	}
	return new(make([]byte, length, 1<<power))
}

func (p *pool) Put(buffer *[]byte) { p[bits.Len(uint(cap(*buffer)))-1].Put(buffer) }
