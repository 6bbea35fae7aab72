package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/portal"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/auth"
)

// portalFiles is those that the portal's page loads.
var portalFiles = []string{
	"portal.js", "portal-pages.js", "portal.svg", "style.css", "lib/preact.js",
	"actions.js", "address.js", "api.js", "clicks.js", "dialog.js", "dom.js", "forms.js", "session.js", "toast.js",
}

// Portal returns the page on which your customers manage their own webhooks. Mount it at /portal/ with [http.StripPrefix], or at
// [api.PortalSpec.URL], and not behind your operators' login. Only a link from [Handler.PortalLink] lets anyone in, and that to one topic of one tenant. So
// [Config.Keys], [Config.Authorize] and [Config.Hosts] do not apply to it. It needs [Config.Writes] to change anything.
func (h *Handler) Portal() http.Handler {
	routes := portal.New(portal.Config{Service: h.service, ReadOnly: !h.cfg.Writes, From: from})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = prepare(w, r)
		name := r.URL.Path[1:]
		switch {
		case strings.HasPrefix(r.URL.Path, httpapi.Prefix):
			routes.ServeHTTP(w, r)
		case name != "" && !slices.Contains(portalFiles, name):
			http.NotFound(w, r)
		case !redirectToSlash(w, r):
			h.servePortalFile(w, r, cmp.Or(name, "portal.html"))
		}
	})
}

func (h *Handler) servePortalFile(w http.ResponseWriter, r *http.Request, name string) {
	if name == "portal.html" {
		spec, _ := h.service.PortalSettings(r.Context()) // without them, no other origin can frame it
		w.Header().Set("Content-Security-Policy", strings.Join(append([]string{contentPolicy}, spec.Origins...), " "))
	}
	content, _ := assets.ReadFile("assets/" + name) // it is embedded
	setMediaType(w, name)
	_, _ = w.Write(content) // the client has gone
}

// program is the name under which the audit trail has what the next two do.
const program = "the program"

// ConfigurePortal replaces the portal's settings, for all nodes.
func (h *Handler) ConfigurePortal(ctx context.Context, spec api.PortalSpec) error {
	_, err := service.Call(ctx, h.service, auth.Trusted(program), api.PortalPut, spec)
	return err
}

// PortalLink returns a link to the portal, for a customer whom you have signed in. Send the browser there, or show it in a frame. It works once, at any node.
func (h *Handler) PortalLink(ctx context.Context, link api.NewPortalLink) (api.PortalLink, error) {
	return service.Call(ctx, h.service, auth.Trusted(program), api.PortalLinks, link)
}
