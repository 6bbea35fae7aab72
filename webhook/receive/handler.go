package receive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/logs"
	"github.com/tenure/tenure/internal/hooks/envelope"
	"github.com/tenure/tenure/internal/hooks/signature"
)

// Config configures a [Handler]. The zero value works.
type Config struct {
	// MaxBody is the largest payload, in bytes. The default is 24 MiB, which has room for the largest event, even in a call of many.
	MaxBody int64
	// ReadTimeout is how long a client has to send its payload. The default is 10 s.
	ReadTimeout time.Duration
	// Tolerance is how far a delivery's timestamp may be from now, either way. The
	// default is five minutes.
	Tolerance time.Duration
	// Logger gets handlers' errors, and refusals at debug level. Nil means that errors go to [slog.Default].
	Logger *zap.Logger
}

// A Route takes the deliveries of one sender.
type Route struct {
	// Path is matched exactly, and starts with "/".
	Path string
	// Secrets is one or more "whsec_" secrets or "whpk_" public keys. A signature by
	// any of them will do.
	Secrets []string
	// Handle is called for each delivery that is accepted, perhaps concurrently. Nil
	// is answered with 204. An error or a panic is logged, and answered with 500, so
	// that the sender tries again. A call of many events is unpacked, and its events are
	// handled in order until one fails.
	Handle func(ctx context.Context, d Delivery) error
	// HandleMany can stand instead of Handle. It gets all the events of a call, but for
	// the repeats that Dedup drops, as for one bulk insert.
	HandleMany func(ctx context.Context, deliveries []Delivery) error
	// Dedup, if set, is how long an id is remembered once it has been handled, for
	// the latest 100,000, by topic. A repeat, even one replayed on purpose, is then answered
	// with 204 and not handled; or with 409 while the first is being handled.
	Dedup time.Duration
	// RefuseStale answers 409 to a delivery whose token is smaller than one already
	// seen from its webhook: its sender has been deposed. Only Tenure sends tokens,
	// so other senders are then refused.
	RefuseStale bool
}

// A Handler is an [http.Handler] for deliveries. It is safe for concurrent use.
type Handler struct {
	cfg Config

	mu     sync.RWMutex
	routes map[string]route
}

type route struct {
	Route
	verifier signature.Verifier
	memory   *memory
}

// New returns a handler with no routes.
func New(cfg Config) (*Handler, error) {
	err := errors.Join(check.AtLeast("MaxBody", cfg.MaxBody, 0), check.AtLeast("ReadTimeout", cfg.ReadTimeout, 0), check.AtLeast("Tolerance", cfg.Tolerance, 0))
	if err != nil {
		return nil, fmt.Errorf("new receiver: %w", err)
	}
	return &Handler{routes: map[string]route{}, cfg: Config{
		MaxBody:     cmp.Or(cfg.MaxBody, 24<<20),
		ReadTimeout: cmp.Or(cfg.ReadTimeout, 10*time.Second),
		Tolerance:   cmp.Or(cfg.Tolerance, 5*time.Minute),
		Logger:      cmp.Or(cfg.Logger, logs.Default()),
	}}, nil
}

// Add adds a route. A path that has one already is an error.
func (h *Handler) Add(r Route) error {
	verifier, err := verifierOf(r.Secrets)
	if !strings.HasPrefix(r.Path, "/") {
		err = errors.Join(err, errors.New(`its Path must start with "/"`))
	}
	if r.Handle == nil && r.HandleMany == nil {
		err = errors.Join(err, errors.New("its Handle is nil"))
	}
	if r.Handle != nil && r.HandleMany != nil {
		err = errors.Join(err, errors.New("it has both Handle and HandleMany"))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, taken := h.routes[r.Path]; taken {
		err = errors.Join(err, errors.New("the path already has a route"))
	}
	err = errors.Join(err, check.AtLeast("Dedup", r.Dedup, 0))
	if err != nil {
		return fmt.Errorf("add route %.300q: %w", r.Path, check.Invalid(err))
	}
	h.routes[r.Path] = route{Route: r, verifier: verifier, memory: newMemory(r.Dedup)}
	return nil
}

// SetSecrets replaces a route's secrets without a gap, and keeps what it remembers.
func (h *Handler) SetSecrets(path string, secrets ...string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, ok := h.routes[path]
	verifier, err := verifierOf(secrets)
	if !ok {
		err = errors.Join(err, errors.New("the path has no route"))
	}
	if err != nil {
		return fmt.Errorf("set the secrets of route %.300q: %w", path, check.Invalid(err))
	}
	r.verifier = verifier
	h.routes[path] = r
	return nil
}

func verifierOf(secrets []string) (signature.Verifier, error) {
	if len(secrets) == 0 {
		return signature.Verifier{}, errors.New("it has no secret")
	}
	return signature.NewVerifier(secrets)
}

// Remove removes a path's route, if it has one. Deliveries under way finish, and
// later ones are answered with 404.
func (h *Handler) Remove(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.routes, path)
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	// This also bounds the server's own reading of a body that is refused unread.
	// Not every ResponseWriter can do it.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(h.cfg.ReadTimeout))
	h.mu.RLock()
	r, ok := h.routes[req.URL.Path]
	h.mu.RUnlock()
	code := http.StatusNotFound
	err := errors.New("no such route")
	if ok {
		code, err = h.serve(w, req, r)
	}
	if err == nil {
		w.WriteHeader(code)
		return
	}
	h.cfg.Logger.Debug("delivery refused", zap.Int("status", code), zap.Error(err))
	http.Error(w, err.Error(), code)
}

// serve returns a status, and for a refusal what to tell the client.
func (h *Handler) serve(w http.ResponseWriter, req *http.Request, r route) (int, error) {
	payload, code, err := h.read(w, req)
	if err != nil {
		return code, err
	}
	f, err := r.verifier.Verify(req.Header, payload)
	switch {
	case err != nil:
		return http.StatusUnauthorized, err
	case time.Since(f.Time).Abs() > h.cfg.Tolerance:
		return http.StatusUnauthorized, fmt.Errorf("the timestamp is more than %v from now", h.cfg.Tolerance)
	case r.RefuseStale && f.Webhook == "":
		return http.StatusUnauthorized, errors.New("the delivery has no signed token")
	case r.RefuseStale && r.memory.stale(f.Webhook, f.Token):
		return http.StatusConflict, errors.New("the token is stale")
	}
	deliveries, err := unpack(req.Header, f, payload)
	if err != nil {
		return http.StatusBadRequest, err
	}
	if f.Type == envelope.Type && r.memory.claim("", f.ID) == fresh {
		// Otherwise the envelope could be sent again without Tenure's headers, and pass as one event.
		r.memory.release("", f.ID, true)
	}
	return h.handleAll(req.Context(), r, deliveries)
}

func (h *Handler) read(w http.ResponseWriter, req *http.Request) (payload []byte, code int, err error) {
	if req.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, http.StatusMethodNotAllowed, errors.New("only POST is allowed")
	}
	err = (&http.MaxBytesError{})
	if req.ContentLength <= h.cfg.MaxBody {
		payload, err = io.ReadAll(http.MaxBytesReader(w, req.Body, h.cfg.MaxBody))
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the payload is over %d bytes", h.cfg.MaxBody)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, http.StatusRequestTimeout, fmt.Errorf("the payload took over %v", h.cfg.ReadTimeout)
	case err != nil:
		return nil, http.StatusBadRequest, errors.New("the payload was cut short")
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or it would end the handler's context
	return payload, 0, nil
}
