package history

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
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
// the archive than it needs to read etcd. Each message is bytes: a question or an answer in JSON, or a piece of a backup.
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
		var request wrapperspb.BytesValue
		var q Question
		if err := errors.Join(stream.RecvMsg(&request), json.Unmarshal(request.GetValue(), &q)); err != nil {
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
		return json.NewEncoder(streamWriter{stream: stream}).Encode(answer)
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
		{StreamName: askName, Handler: answer, ServerStreams: true},
		{StreamName: backupName, Handler: backup, ServerStreams: true},
	}}, nil)
}

type streamWriter struct{ stream grpc.ServerStream }

func (w streamWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.SendMsg(wrapperspb.Bytes(data))
}

// call sends one request, and copies the reply.
func call(ctx context.Context, conn *grpc.ClientConn, method string, request []byte, reply io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+serviceName+"/"+method, append(rpc.Options(), grpc.WaitForReady(false))...)
	if err == nil {
		_ = stream.SendMsg(wrapperspb.Bytes(request)) // receiving gives the reason for a failure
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
	var pace backoff.Loop
	for began := time.Now(); ; {
		var reply bytes.Buffer
		err := callMember(ctx, a.db.Client(), a.Address, askName, request, &reply)
		switch code := status.Code(err); {
		case err == nil:
			return answer, json.Unmarshal(reply.Bytes(), &answer)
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
