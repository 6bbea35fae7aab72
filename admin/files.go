package admin

import (
	"cmp"
	"embed"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/service/field"
)

//go:embed assets
var assets embed.FS

// The system's table of types cannot be relied on for these.
var mediaTypes = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".LICENSE": "text/plain"}

func setMediaType(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
}

// redirectToSlash reports whether it has answered. A page names all else relative to itself, so its own address must end in a slash.
func redirectToSlash(w http.ResponseWriter, r *http.Request) bool {
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path != "/" || asked == "" || strings.HasSuffix(asked, "/") {
		return false
	}
	w.Header().Set("Location", "./"+path.Base(asked)+"/")
	w.WriteHeader(http.StatusTemporaryRedirect)
	return true
}

// serveFile serves one of the dashboard's files.
func (h *Handler) serveFile(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", http.MethodGet)
		return &api.Error{Code: api.MethodNotAllowed, Message: "this route takes GET"}
	}

	if redirectToSlash(w, r) {
		return nil
	}

	name := cmp.Or(r.URL.Path[1:], "index.html")
	content, err := assets.ReadFile("assets/" + name)
	if name == "requests.js" {
		content, err = h.requestsModule()
	}
	if err != nil {
		return &api.Error{Code: api.NotFound, Message: "no such file; if this handler is mounted under a path, strip that with http.StripPrefix"}
	}
	setMediaType(w, name)
	if name == "index.html" && h.cfg.Keys && httpapi.Token(r) == "" && len(r.CookiesNamed(cookieName(r, "session"))) == 0 {
		w.Header().Set("WWW-Authenticate", `Bearer realm="tenure"`)
		w.WriteHeader(http.StatusUnauthorized) // the page then asks for a key
	}
	_, _ = w.Write(content) // the client has gone
	return nil
}

// requestsModule is the fields of each write, by its route. The dashboard makes its forms of them.
func (h *Handler) requestsModule() ([]byte, error) {
	requests := map[string][]*field.Field{}
	for _, e := range h.service.Endpoints() {
		if e.Write {
			requests[e.Name] = field.In(reflect.New(e.In).Elem())
		}
	}
	data, err := show.JSON(requests, "")
	return fmt.Appendf(nil, "export default %s", data), err
}
