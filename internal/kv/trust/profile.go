package trust

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/tenure/tenure/internal/base/privatefile"
)

// A profile is a file in the user's config folder, by which that user's programs get into a server of theirs on loopback. It is
// named for the port, and counts only while the server holds its lock. So one that is left behind misleads nobody.

// A Profile is the sort of thing that one holds.
type Profile string

// The sorts.
const (
	SecretProfile Profile = "secret" // a cluster's
	KeyProfile    Profile = "key"    // an API key
)

// ConfigDir is Tenure's folder for this user.
func ConfigDir() (string, error) {
	dir, err := os.UserConfigDir()
	if err == nil {
		return filepath.Join(dir, "tenure"), nil
	}
	me, unknown := user.Current() // a service may have no HOME
	if unknown != nil || me.HomeDir == "" {
		return "", err
	}
	return filepath.Join(me.HomeDir, ".config", "tenure"), nil
}

// localAddress returns an endpoint as an address on this machine, if it is one.
func localAddress(endpoint string) (netip.AddrPort, bool) {
	endpoint = strings.Replace(strings.TrimPrefix(endpoint, "http://"), "localhost:", "127.0.0.1:", 1)
	address, err := netip.ParseAddrPort(endpoint)
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), address.Port())
	}
	return address, err == nil && address.Addr().IsLoopback()
}

func (p Profile) path(endpoint string) (string, error) {
	address, isLocal := localAddress(endpoint)
	if !isLocal {
		return "", fmt.Errorf("%s is not on loopback", endpoint)
	}
	dir, err := ConfigDir()
	return filepath.Join(dir, "profiles", strings.NewReplacer(":", "_", "[", "", "]", "").Replace(address.String())+"."+string(p)), err
}

// Leave is called by the server that listens at an address. It calls remove as it stops.
func (p Profile) Leave(address string, content []byte) (remove func() error, _ error) {
	path, err := p.path(address)
	if err == nil {
		err = privatefile.Write(path, content)
	}
	if err != nil {
		return nil, err
	}
	lock, err := fileutil.LockFile(path+".lock", os.O_WRONLY|os.O_CREATE, 0o600) // a reader holds it only for a moment
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(os.Remove(path), lock.Close(), os.Remove(lock.Name())) }, nil
}

// Find returns the path of the profile of the server that now listens at an address, or nothing.
func (p Profile) Find(address string) string {
	path, err := p.path(address)
	if err != nil {
		return ""
	}
	lock, err := fileutil.TryLockFile(path+".lock", os.O_WRONLY, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return path
	}
	if err == nil {
		lock.Close()
	}
	return ""
}

// LeaveProfile leaves them as one.
func (s Secrets) LeaveProfile(address string) (remove func() error, _ error) {
	return SecretProfile.Leave(address, s.text())
}

// AreLocal reports whether all the endpoints could have profiles.
func AreLocal(endpoints []string) bool {
	return !slices.ContainsFunc(endpoints, func(endpoint string) bool {
		_, isLocal := localAddress(endpoint)
		return !isLocal
	})
}

// A ProfileDialer connects with TLS where there is a profile, and otherwise without. It looks at each connection, since a program may
// start before its server. Once it has used TLS it insists on that, so nobody can take the port while the server restarts.
type ProfileDialer struct {
	proven sync.Map // by address, the *tls.Config that last worked
}

// Dial is a dialer for gRPC.
func (d *ProfileDialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	var settings *tls.Config
	if proven, ok := d.proven.Load(address); ok {
		settings = proven.(*tls.Config)
	}
	if path := SecretProfile.Find(address); path != "" {
		secrets, err := ReadSecrets(path)
		if err != nil {
			return nil, err
		}
		id, err := secrets.Identity()
		if err != nil {
			return nil, err
		}
		settings = id.Client()
		settings.NextProtos = []string{"h2"}
	}
	if settings == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	conn, err := (&tls.Dialer{Config: settings}).DialContext(ctx, "tcp", address)
	if err == nil {
		d.proven.Store(address, settings)
	}
	return conn, err
}
