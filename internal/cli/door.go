package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/httpapi"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/store"
)

// The command reaches the service through one of two doors: a server, or etcd itself.

// etcdFlags are those that say nothing to a server, which has its own.
var etcdFlags = []string{"endpoints", "user", "password", "secret-key-file", "cluster-secret-file", "archive", "blobs", "payload-key-file", "lease-ttl", "allow-clear-payloads"}

// chooseDoor keeps a.server only if that is what the user means. A flag that was typed overrides a variable.
func (a *app) chooseDoor(cmd *cobra.Command, typed map[string]bool) error {
	_, isNode := cmd.Annotations[nodeNote]
	if isNode && typed["server"] {
		return fmt.Errorf("%q works on etcd itself, and takes no --server", cmd.CommandPath())
	}
	if isNode || typed["endpoints"] && !typed["server"] {
		a.server = ""
	}
	for _, name := range etcdFlags {
		if a.server != "" && typed[name] {
			return fmt.Errorf("--%s is for reaching etcd itself, and does not go with --server or TENURE_SERVER", name)
		}
	}
	a.hasPrefix = cmd.Flags().Changed("prefix")
	return nil
}

// bareEtcd reaches etcd without opening the store, which may need a quorum, a write or an upgrade.
func (a *app) bareEtcd(ctx context.Context) (health.Etcd, error) {
	a.trapSignals(ctx)
	err := a.dial()
	return health.Etcd{Client: a.etcd, Prefix: a.keyPrefix()}, err
}

// connect does nothing the second time.
func (a *app) connect(ctx context.Context) error {
	switch {
	case a.service != nil:
		return nil
	case a.server != "":
		return a.connectToServer(ctx)
	}
	hooks, err := a.webhookConfig()
	if err := errors.Join(err, a.openDatabase()); err != nil {
		return err
	}
	// Only a node makes a store require encryption, so a stray command cannot shut the others out.
	cfg := store.Config{Timeout: requestTimeout, Payloads: store.PayloadConfig{AllowClear: true}}
	if err := a.open(ctx, tenure.Config{Store: cfg, Webhooks: hooks}); err != nil {
		return err
	}
	if a.database.DB != nil {
		history.LinkOf((*kv.DB)(a.node.Store)).SetDatabase(a.database.tables()) // only "serve" attaches one
	}
	own := service.New(service.Config{Store: a.node.Store, Jobs: a.node.Jobs, Hooks: a.node.Webhooks})
	a.waitForActions = own.RunActions(ctx)
	caller := ownUser()
	handler := httpapi.New(own, func(*http.Request, api.Route) (service.Request, error) { return service.Request{Caller: caller}, nil })
	a.service, err = client.New(client.Config{Server: "http://localhost", Transport: a.namingFlags(httpapi.InProcess(handler))})
	return err
}

// ownUser is who runs the command. Whoever reaches etcd itself can do anything, and is audited under the name that the system gives.
func ownUser() auth.Caller {
	caller := auth.Trusted(fmt.Sprint("uid ", os.Getuid()))
	if me, err := user.Current(); err == nil {
		caller.Name = me.Username
	}
	host, _ := os.Hostname() // the entry then lacks it
	caller.From = "the command on " + host
	return caller
}

// reachServer returns what a request to --server needs.
func (a *app) reachServer() (key string, network *http.Transport, err error) {
	key = a.apiKey
	if path, isFile := strings.CutPrefix(key, "@"); isFile {
		key, err = textfile.ReadSecret(path)
	}
	if err != nil {
		return "", nil, err
	}
	network = &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: requestTimeout}).DialContext}
	network.TLSClientConfig, err = a.tlsConfig()
	return key, network, err
}

func (a *app) connectToServer(ctx context.Context) error {
	key, network, err := a.reachServer()
	if err != nil {
		return err
	}
	a.service, err = client.New(client.Config{Server: a.server, Key: key, Transport: a.namingFlags(network)})
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	a.trapSignals(ctx)
	if !a.hasPrefix {
		return nil
	}
	about, err := client.Call(ctx, a.service, api.About, api.Nothing{})
	if err == nil && about.Prefix != a.keyPrefix() {
		err = fmt.Errorf("the server's keys are under %q, and not under the --prefix %q", about.Prefix, a.prefix)
	}
	return err
}

// A flagNamer asks the service to name the command's flags in its errors.
type flagNamer struct {
	naming field.Naming
	next   http.RoundTripper
}

func (a *app) namingFlags(next http.RoundTripper) flagNamer {
	return flagNamer{naming: field.ByFlags(a.flagNames), next: next}
}

func (n flagNamer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(field.NamingHeader, string(n.naming))
	return n.next.RoundTrip(r)
}
