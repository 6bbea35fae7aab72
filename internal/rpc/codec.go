package rpc

import (
	"fmt"

	"google.golang.org/protobuf/proto"
)

// codec is gRPC's own without its pool of buffers, which clears a whole MiB for each
// message of more than 32 KiB.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) ([]byte, error) {
	if message, ok := v.(proto.Message); ok {
		return proto.Marshal(message)
	}
	return nil, fmt.Errorf("%T is not a message", v)
}

func (codec) Unmarshal(data []byte, v any) error {
	if message, ok := v.(proto.Message); ok {
		return proto.Unmarshal(data, message)
	}
	return fmt.Errorf("%T is not a message", v)
}
