package admin

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/service/auth"
)

const (
	linkLife = 15 * time.Minute
	maxLinks = 100
)

// cookieName has the port, since a browser sends a host's cookies to all of its ports.
func cookieName(r *http.Request, what string) string {
	_, port, _ := net.SplitHostPort(r.Host)
	return "tenure-" + what + port
}

// setCookie deletes the cookie if its life is below zero. Its path is where the handler is mounted.
func setCookie(w http.ResponseWriter, r *http.Request, what, value string, life time.Duration) {
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	http.SetCookie(w, &http.Cookie{
		Name:     cookieName(r, what),
		Value:    value,
		Path:     strings.TrimSuffix(asked, r.URL.Path) + "/",
		MaxAge:   int(life / time.Second),
		HttpOnly: true,
		Secure:   r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
		SameSite: http.SameSiteLaxMode,
	})
}

func reply[T any](w http.ResponseWriter, value T) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
	return nil
}

// goHome answers a browser that is at sign-in/….
func goHome(w http.ResponseWriter, failure error) error {
	home := "../"
	if failure != nil {
		home += "#sign-in?failed=" + string(api.CodeOf(failure))
	}
	w.Header().Set("Location", home)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (h *Handler) listWays(w http.ResponseWriter, _ *http.Request) error {
	type ways struct {
		OIDC bool `json:"oidc"`
	}
	return reply(w, ways{OIDC: h.cfg.OIDC != nil})
}

// signIn begins a session for a caller, or records why there is none.
func (h *Handler) signIn(w http.ResponseWriter, r *http.Request, caller auth.Caller, unknown error) error {
	caller.Name = cmp.Or(caller.Name, anonymous)
	caller.From = from(r)
	if unknown != nil {
		h.service.Refuse(r.Context(), caller, "sign-in", unknown)
		return unknown
	}
	token, err := h.service.SignIn(r.Context(), caller)
	if err == nil {
		setCookie(w, r, "session", token, auth.SessionLife)
	}
	return err
}

func (h *Handler) signInByKey(w http.ResponseWriter, r *http.Request) error {
	caller, err := h.service.Keys().ByToken(r.Context(), httpapi.Token(r))
	if err := h.signIn(w, r, caller, err); err != nil {
		return err
	}
	return reply(w, api.Nothing{})
}

func (h *Handler) signOut(w http.ResponseWriter, r *http.Request) error {
	if cookie, absent := r.Cookie(cookieName(r, "session")); absent == nil {
		caller, err := h.service.Keys().BySession(r.Context(), cookie.Value)
		if err == nil {
			caller.From = from(r)
			err = h.service.SignOut(r.Context(), caller, cookie.Value)
		}
		if err != nil && api.CodeOf(err) != api.Unauthenticated {
			return err
		}
	}
	setCookie(w, r, "session", "", -time.Second)
	return reply(w, api.Nothing{})
}

// links is the keys that wait for a browser, by their codes.
type links struct {
	mu    sync.Mutex
	known []link
}

type link struct {
	code, key string
	made      time.Time
}

// SignInLink returns an address, relative to the handler's, that signs a browser in with a key. It works once, within 15 minutes, and only
// at this handler. It does not contain the key, so it can be printed.
func (h *Handler) SignInLink(key string) string {
	l := link{code: rand.Text(), key: key, made: time.Now()}
	h.links.mu.Lock()
	defer h.links.mu.Unlock()
	h.links.known = append(h.links.known[max(len(h.links.known)+1-maxLinks, 0):], l)
	return "sign-in/link?code=" + l.code
}

func (ls *links) take(code string) (key string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.known = slices.DeleteFunc(ls.known, func(l link) bool {
		isMeant := subtle.ConstantTimeCompare([]byte(l.code), []byte(code)) == 1
		if isMeant && time.Since(l.made) < linkLife {
			key = l.key
		}
		return isMeant
	})
	return key
}

func (h *Handler) signInByLink(w http.ResponseWriter, r *http.Request) error {
	caller, err := h.service.Keys().ByToken(r.Context(), h.links.take(r.URL.Query().Get("code")))
	return goHome(w, h.signIn(w, r, caller, err))
}
