package egress

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

// Nothing is dialled here: the guard only decides.
func TestGuardDecides(t *testing.T) {
	const passes, private, linkLocal = "", "AllowNets", "link-local"
	nets := func(cidrs ...string) (prefixes []netip.Prefix) {
		for _, cidr := range cidrs {
			prefixes = append(prefixes, netip.MustParsePrefix(cidr))
		}
		return prefixes
	}
	for _, c := range []struct {
		addr  string
		allow []netip.Prefix
		want  string
	}{
		{"93.184.216.34", nil, passes},
		{"2606:4700::1", nil, passes},
		{"::ffff:93.184.216.34", nil, passes},
		{"127.0.0.1", nil, private},
		{"0.0.0.0", nil, private},
		{"::", nil, private},
		{"::1", nil, private},
		{"::ffff:127.0.0.1", nil, private},
		{"10.1.2.3", nil, private},
		{"172.16.0.1", nil, private},
		{"192.168.1.1", nil, private},
		{"100.100.100.200", nil, private},
		{"fd00:ec2::254", nil, private},
		{"64:ff9b::a00:1", nil, private},
		{"2002:a00:1::", nil, private},
		{"10.1.2.3", nets("10.1.0.0/16"), passes},
		{"::ffff:10.1.2.3", nets("10.1.0.0/16"), passes},
		{"10.2.2.3", nets("10.1.0.0/16"), private},
		{"::1", nets("127.0.0.0/8"), private},
		{"169.254.169.254", nil, linkLocal},
		{"169.254.169.254", nets("0.0.0.0/0"), linkLocal},
		{"::ffff:169.254.169.254", nets("::/0", "169.254.0.0/16"), linkLocal},
		{"fe80::1%eth0", nets("::/0"), linkLocal},
	} {
		err := newGuard(c.allow).control("tcp", netip.AddrPortFrom(netip.MustParseAddr(c.addr), 8443).String(), nil)
		if c.want == passes {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c.want, c)
		}
	}
}
