package history

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// A member of package server answers for the archive on its address for etcd's clients. So a process needs nothing more to read
// the archive than it needs to read etcd. Each message is a piece of a question, an answer or a backup. A question or an answer is
// a line of JSON, and then the bytes of its blob, if it has one.
const (
	serviceName = "tenure.Archive"
	askName     = "Ask"
	backupName  = "Backup"
)

// startPatience is how long a member that has just started gets to open its archive.
const startPatience = time.Second

var errNotHere = status.Error(codes.NotFound, "this member does not have the archive")

// Register has a server answer with the database that find returns, which can be nil.
func Register(server *grpc.Server, find func() Database) {
	answer := func(_ any, stream grpc.ServerStream) error {
		q, err := receiveQuestion(stream)
		if err != nil {
			return err
		}
		database := find()
		if database == nil {
			return errNotHere
		}
		answer, err := database.Ask(stream.Context(), q)
		if err != nil {
			return err
		}
		reply := streamWriter{stream: stream}
		if err := json.NewEncoder(reply).Encode(answer); err != nil {
			return err
		}
		_, err = reply.Write(answer.Data)
		return err
	}
	backup := func(_ any, stream grpc.ServerStream) error {
		database := find()
		if database == nil {
			return errNotHere
		}
		pieces := bufio.NewWriterSize(streamWriter{stream: stream}, PageBytes)
		return errors.Join(database.Backup(stream.Context(), pieces), pieces.Flush())
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{
		{StreamName: askName, Handler: answer, ServerStreams: true, ClientStreams: true},
		{StreamName: backupName, Handler: backup, ServerStreams: true},
	}}, nil)
}

// maxQuestion has room for the largest blob.
const maxQuestion = 256 << 20

func receiveQuestion(stream grpc.ServerStream) (q Question, _ error) {
	var request bytes.Buffer
	for request.Len() <= maxQuestion {
		var piece wrapperspb.BytesValue
		err := stream.RecvMsg(&piece)
		if errors.Is(err, io.EOF) {
			line, data, _ := bytes.Cut(request.Bytes(), []byte("\n"))
			err = json.Unmarshal(line, &q)
			if q.Blobs != nil {
				q.Blobs.Data = data
			}
			return q, err
		}
		if err != nil {
			return q, err
		}
		request.Write(piece.GetValue())
	}
	return q, status.Error(codes.ResourceExhausted, "the question is too large")
}

// A streamWriter sends pieces that fit etcd's limit on a message.
type streamWriter struct {
	stream interface{ SendMsg(any) error }
}

func (w streamWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, PageBytes) {
		if err := w.stream.SendMsg(wrapperspb.Bytes(piece)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// call sends one request, and copies the reply.
func call(ctx context.Context, conn *grpc.ClientConn, method string, request []byte, reply io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+serviceName+"/"+method, append(rpc.Options(), grpc.WaitForReady(false))...)
	if err == nil {
		_, _ = streamWriter{stream: stream}.Write(request) // receiving gives the reason for a failure
		err = stream.CloseSend()
	}
	for err == nil {
		var piece wrapperspb.BytesValue
		err = stream.RecvMsg(&piece)
		if err == nil {
			_, err = reply.Write(piece.GetValue())
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// callMember tries whichever member the client is connected to, and then the one at an address, if there is one.
func callMember(ctx context.Context, client *clientv3.Client, address, method string, request []byte, reply io.Writer) error {
	err := call(ctx, client.ActiveConnection(), method, request, reply)
	settings := rpc.TLSOf(client)
	if status.Code(err) != codes.NotFound || address == "" || settings == nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(settings)))
	if err != nil {
		return err
	}
	defer conn.Close()
	return call(ctx, conn, method, request, reply)
}

func (a *Archive) askMember(ctx context.Context, q Question) (answer Answer, _ error) {
	request, err := json.Marshal(q)
	if err != nil {
		return answer, err
	}
	if q.Blobs != nil {
		request = slices.Concat(request, []byte("\n"), q.Blobs.Data)
	}
	var pace backoff.Loop
	for began := time.Now(); ; {
		var reply bytes.Buffer
		err := callMember(ctx, a.db.Client(), a.Address, askName, request, &reply)
		switch code := status.Code(err); {
		case err == nil:
			line, data, _ := bytes.Cut(reply.Bytes(), []byte("\n"))
			answer.Data = data
			return answer, json.Unmarshal(line, &answer)
		case code == codes.Unimplemented:
			return answer, ErrNoAccess
		case code != codes.NotFound && code != codes.Unavailable, time.Since(began) > startPatience, !pace.Wait(ctx):
			return answer, errors.New(status.Convert(err).Message())
		}
	}
}

// Backup copies the archive, if it is a file of one of the members of etcd that a client reaches. It returns its size, or zero.
func Backup(ctx context.Context, client *clientv3.Client, to *os.File) (size int64, _ error) {
	members, err := rpc.Do(ctx, askPatience, func(ctx context.Context) (*clientv3.MemberListResponse, error) { return client.MemberList(ctx) })
	if err != nil {
		return 0, err
	}
	err = call(ctx, client.ActiveConnection(), backupName, nil, to)
	for _, member := range members.Members {
		if status.Code(err) != codes.NotFound || len(members.Members) == 1 || len(member.GetClientURLs()) == 0 {
			continue
		}
		err = callMember(ctx, client, strings.TrimPrefix(member.GetClientURLs()[0], "https://"), backupName, nil, to)
		if size, _ := to.Seek(0, io.SeekCurrent); status.Code(err) == codes.Unavailable && size == 0 {
			err = errNotHere // a member that is away must not stop backups
		}
	}
	if code := status.Code(err); code == codes.NotFound || code == codes.Unimplemented {
		return 0, nil
	}
	size, unknown := to.Seek(0, io.SeekCurrent)
	return size, errors.Join(err, unknown)
}
