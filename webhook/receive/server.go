package receive

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/wake"
)

// ErrStuck is the error of [Server.Run] for each delivery whose handler had not
// returned by the end of the stop. Every package's ErrStuck is the same error.
var ErrStuck = callback.ErrStuck

// ServerConfig configures a [Server]. The zero value works.
type ServerConfig struct {
	// Listen is the address, as ":8443". The default is a free port on loopback.
	Listen string
	// CertFile and KeyFile, in PEM, turn on TLS. New connections see changes to them.
	CertFile, KeyFile string
	// TLS is any further settings for that, such as to verify clients' certificates.
	TLS *tls.Config
	// Grace is how long deliveries get to finish when the server stops. The default
	// is 20 s.
	Grace time.Duration
}

// A Server serves a [Handler]. It also answers GET /readyz with 200, for as long as
// it takes deliveries.
type Server struct {
	handler   *Handler
	cfg       ServerConfig
	started   atomic.Bool
	listening chan struct{} // closed once addr is set
	addr      net.Addr
	stopping  context.Context
	stop      context.CancelCauseFunc
	returned  wake.Signal

	mu   sync.Mutex
	open map[*http.Request]struct{}
}

// NewServer returns a server that does not listen yet.
func NewServer(h *Handler, cfg ServerConfig) (*Server, error) {
	err := check.AtLeast("Grace", cfg.Grace, 0)
	if h == nil || h.routes == nil {
		return nil, check.Refuse("new server: the handler is nil, or was not made by New")
	}
	if cfg.CertFile != "" || cfg.KeyFile != "" {
		files := &certificate{certFile: cfg.CertFile, keyFile: cfg.KeyFile, log: h.cfg.Logger}
		if _, bad := files.load(); bad != nil {
			err = errors.Join(err, fmt.Errorf("CertFile and KeyFile: %w", bad))
		}
		cfg.TLS = cmp.Or(cfg.TLS.Clone(), &tls.Config{})
		cfg.TLS.Certificates = nil
		cfg.TLS.GetCertificate = files.get
	}
	if err != nil {
		return nil, fmt.Errorf("new server: %w", check.Invalid(err))
	}
	cfg.Listen = cmp.Or(cfg.Listen, "127.0.0.1:0")
	cfg.Grace = cmp.Or(cfg.Grace, 20*time.Second)
	s := &Server{handler: h, cfg: cfg, listening: make(chan struct{}), returned: wake.New(), open: map[*http.Request]struct{}{}}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	return s, nil
}

// Ready waits until the server takes deliveries, and returns its address. It fails
// if the server could not start, or has begun to stop.
func (s *Server) Ready(ctx context.Context) (net.Addr, error) {
	select {
	case <-s.listening:
	case <-s.stopping.Done():
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := context.Cause(s.stopping); err != nil {
		return nil, err
	}
	return s.addr, nil
}

// Run serves until ctx ends. It can be called once.
//
// To stop, it stops listening, and gives the deliveries under way
// [ServerConfig.Grace] to finish. Then their contexts end. Three seconds later at
// most it returns: nil, or [ErrStuck] for each handler that is still running.
func (s *Server) Run(ctx context.Context) error {
	if s.started.Swap(true) {
		return check.Refuse("the server has already run")
	}
	handling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	listener, err := new(net.ListenConfig).Listen(handling, "tcp", s.cfg.Listen)
	if err != nil {
		s.stop(err)
		return err
	}
	defer listener.Close()
	log, _ := zap.NewStdLogAt(s.handler.cfg.Logger, zap.DebugLevel) // it fails only for an unknown level
	server := &http.Server{
		Handler: http.HandlerFunc(s.serve), TLSConfig: s.cfg.TLS, ErrorLog: log,
		BaseContext:       func(net.Listener) context.Context { return handling },
		ReadHeaderTimeout: s.handler.cfg.ReadTimeout, MaxHeaderBytes: 64 << 10,
		IdleTimeout: 2 * time.Minute, // longer than senders', so that it is they who close
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if s.cfg.TLS != nil {
			err = server.ServeTLS(listener, "", "")
		} else {
			err = server.Serve(listener)
		}
		s.stop(err)
	})
	s.addr = listener.Addr()
	close(s.listening)

	select {
	case <-ctx.Done():
		s.stop(http.ErrServerClosed)
	case <-s.stopping.Done():
	}
	grace, expire := context.WithTimeout(handling, s.cfg.Grace)
	defer expire()
	_ = server.Shutdown(grace) // what it leaves is cut off next
	cancel()
	_ = server.Close()
	serving.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return errors.Join(err, s.awaitHandlers())
}

func (s *Server) serve(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/readyz" && req.Method == http.MethodGet && req.ContentLength == 0 {
		if s.stopping.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return
	}
	s.mu.Lock()
	s.open[req] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, req)
		s.returned.Raise()
	}()
	s.handler.ServeHTTP(w, req)
}

func (s *Server) awaitHandlers() error {
	patience := time.NewTimer(3 * time.Second)
	defer patience.Stop()
	for s.stuck() != nil {
		select {
		case <-s.returned:
		case <-patience.C:
			return s.stuck()
		}
	}
	return nil
}

func (s *Server) stuck() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for req := range s.open {
		err = errors.Join(err, fmt.Errorf("delivery %.300q: %w", req.Header.Get("Webhook-Id"), ErrStuck))
	}
	return err
}
