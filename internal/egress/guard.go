package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"code.dny.dev/ssrf"
)

// A guard decides which addresses may be called.
type guard struct {
	allow  []netip.Prefix
	public *ssrf.Guardian
}

func newGuard(allow []netip.Prefix) guard {
	return guard{allow: slices.Clone(allow), public: ssrf.New()}
}

type refused struct{ error }

// Refused reports whether a call was not made because the guard refuses its address.
func Refused(err error) bool {
	_, is := errors.AsType[refused](err)
	return is
}

// check refuses link-local addresses whatever is allowed, since clouds serve
// their credentials there. A cloud's other addresses must be allowed one by one,
// so that a wide range does not let them through unnoticed.
func (g guard) check(addr netip.Addr) error {
	addr = addr.Unmap().WithZone("")
	switch {
	case addr.IsLinkLocalUnicast(), addr.IsLinkLocalMulticast():
		return refused{error: fmt.Errorf("address %s is refused: it is link-local, which cannot be allowed", addr)}
	case slices.Contains(g.allow, netip.PrefixFrom(addr, addr.BitLen())):
		return nil
	case isPlatform(addr):
		err := fmt.Errorf("address %s is refused: it is a cloud platform's own, and AllowNets (or --allow-net) does not have that very address", addr)
		return unable{error: refused{error: err}}
	case slices.ContainsFunc(g.allow, func(net netip.Prefix) bool { return net.Contains(addr) }), g.public.SafeAddr(addr) == nil:
		return nil
	}
	err := fmt.Errorf("address %s is refused: it is not public, and AllowNets (or --allow-net) does not cover it", addr)
	return unable{error: refused{error: err}}
}

// control runs for each address that a name resolved to, just before it is
// dialled, so a name cannot pass as one address and be called at another.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.check(target.Addr())
}

// LooksPublic judges a host without resolving it. A name is private if it has one label, or a suffix that the public DNS does not have.
func LooksPublic(host string) bool {
	if addr, notAddr := netip.ParseAddr(host); notAddr == nil {
		return newGuard(nil).check(addr) == nil
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	private := []string{".localhost", ".local", ".internal", ".svc", ".lan", ".test", ".home.arpa"}
	return strings.Contains(name, ".") && !slices.ContainsFunc(private, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
