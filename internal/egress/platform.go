package egress

import (
	"net/netip"
	"slices"
)

// platforms is where clouds serve an instance's credentials or configuration, outside the link-local ranges.
var platforms = []netip.Prefix{
	netip.MustParsePrefix("168.63.129.16/32"),       // Azure
	netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba Cloud
	netip.MustParsePrefix("fd00:100::100:200/128"),  // Alibaba Cloud
	netip.MustParsePrefix("fd00:ec2::/32"),          // AWS: metadata, EKS Pod Identity, DNS and time
	netip.MustParsePrefix("fd20:ce::254/128"),       // Google Cloud
	netip.MustParsePrefix("192.0.0.192/32"),         // Oracle Cloud Classic
	netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle Cloud
	netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Akamai Cloud
	netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
}

// A translation is a range of IPv6 addresses that a gateway turns into IPv4 ones.
type translation struct {
	prefix   netip.Prefix
	bytes    [4]int // where the IPv4 address is
	inverted bool
}

var translations = []translation{
	{prefix: netip.MustParsePrefix("64:ff9b::/96"), bytes: [4]int{12, 13, 14, 15}}, // NAT64
	// A local NAT64 prefix has one of four lengths, and RFC 6052 lays the address out for each.
	{prefix: netip.MustParsePrefix("64:ff9b:1::/48"), bytes: [4]int{6, 7, 9, 10}},
	{prefix: netip.MustParsePrefix("64:ff9b:1::/48"), bytes: [4]int{7, 9, 10, 11}},
	{prefix: netip.MustParsePrefix("64:ff9b:1::/48"), bytes: [4]int{9, 10, 11, 12}},
	{prefix: netip.MustParsePrefix("64:ff9b:1::/48"), bytes: [4]int{12, 13, 14, 15}},
	{prefix: netip.MustParsePrefix("::/96"), bytes: [4]int{12, 13, 14, 15}},                     // IPv4-compatible
	{prefix: netip.MustParsePrefix("::ffff:0:0:0/96"), bytes: [4]int{12, 13, 14, 15}},           // SIIT
	{prefix: netip.MustParsePrefix("2002::/16"), bytes: [4]int{2, 3, 4, 5}},                     // 6to4
	{prefix: netip.MustParsePrefix("2001::/32"), bytes: [4]int{12, 13, 14, 15}, inverted: true}, // Teredo
}

func (t translation) target(addr netip.Addr) netip.Addr {
	var ipv4 [4]byte
	for i, at := range t.bytes {
		ipv4[i] = addr.As16()[at]
		if t.inverted {
			ipv4[i] = ^ipv4[i]
		}
	}
	return netip.AddrFrom4(ipv4)
}

// isPlatform reports whether an address is a cloud's own, or is translated to one.
func isPlatform(addr netip.Addr) bool {
	if addr.IsLinkLocalUnicast() || slices.ContainsFunc(platforms, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return true
	}
	return slices.ContainsFunc(translations, func(t translation) bool { return t.prefix.Contains(addr) && isPlatform(t.target(addr)) })
}
