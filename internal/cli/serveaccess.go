package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/internal/service/audit"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/store"
)

// access is the flags of "serve" that say who gets in.
type access struct {
	noAuth    bool
	publicURL string
	oidc      admin.OIDC
	roles     []string

	// ownKey lets this user in for as long as the process lives, where no stored key can.
	ownKey string
}

func (x *access) declare(flags *pflag.FlagSet) {
	flags.BoolVar(&x.noAuth, "no-auth", false, "let every user of this machine in as an admin; only on loopback")
	flags.StringVar(&x.publicURL, "public-url", "", "the dashboard's `URL` in a browser, if that is not --listen; its host is allowed")
	flags.StringVar(&x.oidc.Issuer, "oidc-issuer", "", "let people sign in at this OpenID Connect provider; register the dashboard's `URL` there, with sign-in/callback after it")
	flags.StringVar(&x.oidc.ClientID, "oidc-client-id", "", "this client's id there")
	flags.StringVar(&x.oidc.ClientSecret, "oidc-client-secret", "", "its secret, or @FILE")
	flags.StringSliceVar(&x.roles, "oidc-role", nil, "the role of a group, as `GROUP=ROLE`: viewer, operator or admin")
	flags.StringVar(&x.oidc.GroupsClaim, "oidc-groups-claim", "groups", "the claim that lists someone's groups")
}

func (s *serving) urlAt(addr net.Addr) string {
	if s.certFile != "" {
		return "https://" + addr.String() + "/"
	}
	return "http://" + addr.String() + "/"
}

func (s *serving) publicURL(addr net.Addr) string {
	if s.access.publicURL != "" {
		return strings.TrimSuffix(s.access.publicURL, "/") + "/"
	}
	return strings.NewReplacer("//[::]:", "//127.0.0.1:", "//0.0.0.0:", "//127.0.0.1:").Replace(s.urlAt(addr))
}

func (s *serving) adminConfig(addr net.Addr, token string) (cfg admin.Config, err error) {
	x := &s.access
	cfg = admin.Config{Writes: !s.readOnly, Keys: !x.noAuth, Hosts: s.hosts}
	usesOIDC := x.oidc.Issuer+x.oidc.ClientID+x.oidc.ClientSecret != "" || len(x.roles) > 0
	switch {
	case x.noAuth && (token != "" || usesOIDC || x.publicURL != ""):
		return cfg, errors.New("--no-auth lets everyone in, and so does not go with --token-file, --public-url or OpenID Connect")
	case token != "":
		cfg.Tokens = []admin.Token{{Name: "token-file", Secret: token}}
	case !x.noAuth:
		x.ownKey = rand.Text() + rand.Text()
		cfg.Tokens = []admin.Token{{Name: ownUser().Name, Secret: x.ownKey}}
	}

	if x.publicURL != "" {
		public, err := url.Parse(x.publicURL)
		if err != nil || public.Hostname() == "" {
			return cfg, errors.New("--public-url must be a URL such as https://ops.example.com/")
		}
		cfg.Hosts = append(cfg.Hosts, public.Hostname())
	}
	if !usesOIDC {
		return cfg, nil
	}

	cfg.OIDC = &x.oidc
	cfg.OIDC.URL = s.publicURL(addr)
	for _, pair := range x.roles {
		at := max(strings.LastIndex(pair, "="), 0)
		cfg.OIDC.Groups = append(cfg.OIDC.Groups, admin.Group{Name: pair[:at], Role: api.Role(strings.TrimPrefix(pair[at:], "="))})
	}
	if path, isFile := strings.CutPrefix(x.oidc.ClientSecret, "@"); isFile {
		cfg.OIDC.ClientSecret, err = textfile.ReadSecret(path)
	}
	return cfg, err
}

// firstKey is the admin's key for the user who runs the node, unless there is a token or no need. A node with a data folder stores it,
// and keeps it from start to start, or makes another if it has been revoked.
func (s *serving) firstKey(ctx context.Context) string {
	if s.access.ownKey == "" || s.member == nil {
		return s.access.ownKey
	}
	key, err := s.storedKey(ctx, filepath.Join(s.own.Dir, "admin-key"))
	if err != nil {
		s.log.Warn(`the first key was not stored, so what "tenure keys print" shows works only until this node stops`, zap.Error(err))
		return s.access.ownKey
	}
	return key
}

func (s *serving) storedKey(ctx context.Context, path string) (string, error) {
	db := (*kv.DB)(s.node.Store)
	keys := auth.NewKeys(db)
	key, _ := textfile.ReadSecret(path) // at the first start there is none
	if _, err := keys.ByToken(ctx, key); api.CodeOf(err) != api.Unauthenticated {
		return key, err
	}

	me := ownUser()
	first := api.NewKey{Identity: api.Identity{Name: "admin", Role: api.AdminRole}, Allowance: me.Allowance}
	for n := 2; ; n++ {
		audited, _ := audit.New(db).Begin(ctx, api.AuditEntry{Actor: me.Name, Role: me.Role, From: me.From, Operation: api.KeysCreate.Name, Record: first.Name})
		issued, err := keys.Create(audited, first, me.Name)
		if err == nil {
			return issued.Token, privatefile.Write(path, []byte(issued.Token+"\n"))
		}
		if !errors.Is(err, store.ErrExists) {
			return "", err
		}
		first.Name = fmt.Sprint("admin-", n)
	}
}

// leaveKey puts it in this user's profiles for the node's addresses.
func (s *serving) leaveKey(key string, dashboard net.Addr) (remove func()) {
	addresses := []string{dashboard.String()}
	if s.member != nil {
		addresses = append(addresses, s.member.Endpoint())
	}
	var removers []func() error
	for _, address := range addresses {
		if key == "" || !trust.AreLocal([]string{address}) {
			continue
		}
		remover, err := trust.KeyProfile.Leave(address, []byte(key))
		if err != nil {
			s.log.Warn(`no profile was left for "tenure keys print": make a key with "tenure keys create"`, zap.Error(err))
			continue
		}
		removers = append(removers, remover)
	}
	return func() {
		for _, remover := range removers {
			_ = remover() // one that is left behind has no effect
		}
	}
}
