package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
)

const (
	// MaxLine bounds one message, in bytes.
	MaxLine = 48 << 20
	// MaxPiece bounds one WebSocket message.
	MaxPiece = 1 << 20
	// pieceSize is small enough for any proxy, and arrives within the patience on a slow network.
	pieceSize = 64 << 10
	// maxUnsent is the bytes at which a sender waits.
	maxUnsent = 4 << 20
	// BeatsPerPatience is how many heartbeats each end sends in the time for which the other waits.
	BeatsPerPatience = 4
)

// ErrSilent means that the other end has sent nothing, not even a heartbeat, for too long.
var ErrSilent = errors.New("the other end has fallen silent")

// A Link is lines of JSON over a WebSocket, in both directions. Only one goroutine may call [Link.Receive].
type Link struct {
	socket   *websocket.Conn
	patience time.Duration
	ctx      context.Context
	end      context.CancelCauseFunc
	silence  *time.Timer
	unread   []byte
	hasMore  wake.Signal

	mu      sync.Mutex
	unsent  []byte
	taken   chan struct{} // closed when unsent is next taken to be written
	closing bool
}

// NewLink takes a socket over. Call [Link.Write] beside whatever sends.
func NewLink(ctx context.Context, socket *websocket.Conn, patience time.Duration) *Link {
	socket.SetReadLimit(MaxPiece)
	l := &Link{socket: socket, patience: patience, hasMore: wake.New(), taken: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.silence = time.AfterFunc(patience, func() { l.end(ErrSilent) })
	return l
}

// SetPatience is for an end that learns it from the other. Call it before [Link.Write].
func (l *Link) SetPatience(patience time.Duration) {
	l.patience = patience
	l.silence.Reset(patience)
}

// Context ends with the link, and its cause says why.
func (l *Link) Context() context.Context { return l.ctx }

// Abort ends the link at once.
func (l *Link) Abort(cause error) {
	l.end(cause)
	l.silence.Stop()
	_ = l.socket.CloseNow() // it may be closed already
}

// Close has [Link.Write] close the link, once all has been sent.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	l.hasMore.Raise()
}

// Receive returns the next line, which may have at most limit bytes.
func (l *Link) Receive(limit int) ([]byte, error) {
	var line []byte
	for {
		l.silence.Reset(l.patience)
		part, rest, isWhole := bytes.Cut(l.unread, []byte("\n"))
		l.unread = rest
		if err := check.Size("a message", len(line)+len(part), limit); err != nil {
			return nil, err
		}
		if isWhole && line == nil {
			return part, nil
		}
		line = append(line, part...)
		if isWhole {
			return line, nil
		}
		_, piece, err := l.socket.Read(l.ctx)
		if err != nil {
			l.end(fmt.Errorf("the connection has ended: %w", err))
			return nil, context.Cause(l.ctx)
		}
		l.unread = piece
	}
}

// Send adds a line, with its line break, to those that are to be sent. It waits while too many are.
func (l *Link) Send(ctx context.Context, line []byte) error {
	for {
		l.mu.Lock()
		isFull := len(l.unsent) >= maxUnsent
		taken := l.taken
		l.mu.Unlock()
		if !isFull {
			l.SendNow(line)
			return nil
		}
		select {
		case <-taken:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		}
	}
}

// SendNow is [Link.Send] that never waits. It is for the short lines of which there are a few for each task at most.
func (l *Link) SendNow(line []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent = append(l.unsent, line...)
	l.hasMore.Raise()
}

// Write sends the lines and the heartbeats, until the link ends.
func (l *Link) Write() {
	beat := time.NewTicker(l.patience / BeatsPerPatience)
	defer beat.Stop()
	for {
		select {
		case <-l.hasMore:
			runtime.Gosched() // so that the senders which are ready to run share this write
		case <-beat.C:
		case <-l.ctx.Done():
			return
		}
		lines, isLast := l.take()
		if err := l.write(lines); err != nil {
			l.Abort(fmt.Errorf("the connection has ended: %w", err))
			return
		}
		if isLast {
			_ = l.socket.Close(websocket.StatusNormalClosure, "") // the other end may have gone
			return
		}
	}
}

func (l *Link) take() (lines []byte, isLast bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines = l.unsent
	l.unsent = nil
	close(l.taken)
	l.taken = make(chan struct{})
	return lines, l.closing
}

// write sends an empty piece, which is a heartbeat, if there are no lines.
func (l *Link) write(lines []byte) error {
	for {
		size := min(len(lines), pieceSize)
		if err := l.socket.Write(l.ctx, websocket.MessageBinary, lines[:size]); err != nil {
			return err
		}
		lines = lines[size:]
		if len(lines) == 0 {
			return nil
		}
	}
}
