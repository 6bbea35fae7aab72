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
		{"168.63.129.17", nil, passes},
		{"100.100.100.201", nets("100.64.0.0/10"), passes},
		{"64:ff9b::5db8:d822", nets("64:ff9b::/96"), passes},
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

func TestACloudsOwnAddressMustBeAllowedByItself(t *testing.T) {
	everything := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	for _, text := range []string{
		"168.63.129.16", "::ffff:168.63.129.16", "100.100.100.200", "192.0.0.192",
		"fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fd00:42::42", "fd00:100::100:200",
		"64:ff9b::a9fe:a9fe", "64:ff9b::a83f:8110", "64:ff9b:1::6464:64c8", "64:ff9b:1:a9fe:a9:fe00::", "64:ff9b:1:0:a9:fea9:fe00:0",
		"::a9fe:a9fe", "::ffff:0:a9fe:a9fe", "2002:a9fe:a9fe::1", "2001::5601:5601",
	} {
		addr := netip.MustParseAddr(text)
		itself := netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		around := netip.PrefixFrom(itself.Addr(), itself.Bits()-1).Masked()
		for _, allow := range [][]netip.Prefix{nil, everything, {around}} {
			require.ErrorContains(t, newGuard(allow).check(addr), "cloud platform", "%s with %v", text, allow)
		}
		require.NoError(t, newGuard([]netip.Prefix{itself}).check(addr), text)
	}
}
