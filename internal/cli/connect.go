package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// requestTimeout is short enough that a command fails within ten seconds without etcd.
const requestTimeout = 4 * time.Second

// An app is one run of the command: its global flags, and its connection once made.
type app struct {
	printer
	stop        func() // ends the command's context
	interrupted atomic.Bool
	flagNames   []string

	server, apiKey string
	endpoints      []string
	prefix         string
	hasPrefix      bool
	tls            transport.TLSInfo
	plaintext      bool
	user, password string
	keyFile        string
	secretFile     string
	allowNets      []string

	payloads    payloadFlags
	archiveName string
	database    database      // if that names one
	openTimeout time.Duration // if not requestTimeout

	service *client.Client
	// These are not set with a server.
	etcd           *clientv3.Client
	node           *tenure.Node
	waitForActions func()
}

func (a *app) declare(flags *pflag.FlagSet) {
	flags.StringVar(&a.server, "server", "", "work through the server at this `URL`, which is the dashboard's, instead of on etcd itself")
	flags.StringVar(&a.apiKey, "api-key", "", "the key for that server, or @FILE")
	flags.StringSliceVar(&a.endpoints, "endpoints", nil, "etcd's addresses (default "+tenure.DefaultEndpoint+")")
	flags.StringVar(&a.secretFile, "cluster-secret-file", "", `the secret of a cluster of "tenure serve": 32 random bytes in base64; of several lines the first signs, and any is trusted`)
	flags.StringVar(&a.archiveName, "archive", "", `the archive's database: postgres://…, sqlite:FILE or off; "tenure serve" with one member has a file in its data folder, and answers for any to its etcd's clients`)
	a.payloads.declare(flags)
	flags.StringVar(&a.prefix, "prefix", "/tenure/", "where the keys are")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&a.tls.TrustedCAFile, "cacert", "", "the CA bundle that verifies etcd, or the server")
	flags.StringVar(&a.tls.CertFile, "cert", "", "a client certificate for etcd")
	flags.StringVar(&a.tls.KeyFile, "key", "", "that certificate's key")
	flags.BoolVar(&a.tls.InsecureSkipVerify, "insecure-skip-tls-verify", false, "do not verify etcd's certificate")
	flags.BoolVar(&a.plaintext, "insecure-transport", true, "use no TLS unless another flag, or https://, asks for it")
	flags.StringVar(&a.user, "user", "", "an etcd user, as name or name:password")
	flags.StringVar(&a.password, "password", "", "that user's password")
	flags.StringVar(&a.keyFile, "secret-key-file", "", "keys that encrypt webhooks' secrets: one a line, 32 bytes in base64 or hex")
}

func (a *app) declareAllowNet(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.allowNets, "allow-net", nil, "a loopback or private range that webhooks and tenure.http jobs may call, as a `CIDR`")
}

func (a *app) etcdEndpoints() []string {
	if len(a.endpoints) == 0 {
		return []string{tenure.DefaultEndpoint}
	}
	return a.endpoints
}

// keyPrefix is how each key of the store begins.
func (a *app) keyPrefix() string { return strings.TrimSuffix(cmp.Or(a.prefix, "/tenure"), "/") + "/" }

// tlsConfig returns nil if no flag asks for TLS.
func (a *app) tlsConfig() (*tls.Config, error) {
	if a.tls.Empty() && a.tls.TrustedCAFile == "" && !a.tls.InsecureSkipVerify && a.plaintext {
		return nil, nil
	}
	settings, err := a.tls.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("the TLS flags: %w", err)
	}
	return settings, nil
}

func (a *app) dial() (err error) {
	cfg := clientv3.Config{Endpoints: a.etcdEndpoints(), DialTimeout: requestTimeout, Username: a.user, Password: a.password}
	if a.password == "" {
		cfg.Username, cfg.Password, _ = strings.Cut(a.user, ":")
	}
	if (cfg.Username == "") != (cfg.Password == "") {
		return errors.New("etcd needs both a user and a password: pass --user name:password, or set TENURE_PASSWORD")
	}
	cfg.TLS, err = a.tlsConfig()
	if a.secretFile != "" && cfg.TLS != nil {
		return errors.New("--cluster-secret-file takes the place of the TLS flags: give one or the other")
	}
	if a.secretFile != "" {
		cfg.TLS, err = store.ClusterTLS(a.secretFile)
	}
	if err != nil {
		return err
	}
	a.etcd, err = store.Dial(cfg)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	return err
}

func (a *app) open(ctx context.Context, cfg tenure.Config) (err error) {
	if err := a.payloads.addTo(&cfg.Store.Payloads); err != nil {
		return err
	}
	if cfg.Client == nil {
		a.trapSignals(ctx)
		if err := a.dial(); err != nil {
			return err
		}
		cfg.Client = a.etcd
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(a.openTimeout, requestTimeout))
	defer cancel()
	cfg.Store.Prefix = a.prefix
	a.node, err = tenure.Open(ctx, cfg)
	return err
}

// openDatabase opens that of --archive, if there is one.
func (a *app) openDatabase() (err error) {
	if a.archiveName != "" && a.archiveName != noArchive {
		a.database, err = openDatabase(a.archiveName)
	}
	return err
}

// close is called once the command's context has ended. It can fail only to revoke leases, which then expire.
func (a *app) close() {
	if a.waitForActions != nil {
		a.waitForActions()
	}
	if a.node != nil {
		_ = a.node.Close()
	}
	if a.etcd != nil {
		_ = a.etcd.Close()
	}
	if a.database.DB != nil {
		_ = a.database.Close()
	}
	a.node = nil
	a.etcd = nil
}

func (a *app) webhookConfig() (cfg webhook.Config, err error) {
	for _, cidr := range a.allowNets {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(cidr))
		if err != nil {
			return cfg, fmt.Errorf("--allow-net %q is not a CIDR, such as 10.0.0.0/8 or 127.0.0.1/32", cidr)
		}
		cfg.AllowNets = append(cfg.AllowNets, prefix)
	}
	if a.keyFile != "" {
		cfg.Keys, err = readKeys(a.keyFile)
	}
	return cfg, err
}

func readKeys(path string) (keys [][]byte, err error) {
	const size = 32
	raw, err := textfile.ReadBytes(path, 64<<10)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(path, raw)
	if len(raw) == size && (err != nil || !bytes.ContainsAny(raw, "\n")) {
		return [][]byte{raw}, nil // a key as it is
	}
	for number, line := range textfile.Lines(text) {
		key, bad := hex.DecodeString(line)
		if bad != nil {
			key, bad = base64.StdEncoding.DecodeString(line)
		}
		if bad != nil || len(key) != size {
			return nil, fmt.Errorf("%s:%d: a key is %d bytes in base64 or hex: make one with \"openssl rand -base64 32\"", path, number, size)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		err = cmp.Or(err, fmt.Errorf("%s holds no key", path))
	}
	return keys, err
}

// secretIsRefused asks the first endpoint, since etcd's client does not always say why it cannot connect.
func (a *app) secretIsRefused() bool {
	if a.secretFile == "" || a.secretFile == "-" {
		return false
	}
	settings, err := store.ClusterTLS(a.secretFile)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	settings.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{Config: settings}).DialContext(ctx, "tcp", strings.TrimPrefix(a.etcdEndpoints()[0], "https://"))
	if err == nil {
		conn.Close()
	}
	return trust.IsMismatch(err)
}
