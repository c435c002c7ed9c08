package fetch

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// isPublic reports whether an address is on the public internet, by IANA's registries of special-purpose addresses.
func isPublic(address netip.Addr) bool {
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	// Outside 2000::/3 lie IPv6's private, link-local, multicast, mapped and translated forms.
	return (within("0.0.0.0/0") || within("2000::/3")) && !slices.ContainsFunc([]string{
		"0.0.0.0/8", "127.0.0.0/8", // This host.
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", // Private.
		"100.64.0.0/10",                  // Carrier-grade NAT.
		"169.254.0.0/16",                 // Link-local, with most clouds' metadata.
		"168.63.129.16/32",               // Azure's host agent, which is in no special range.
		"192.0.0.0/24", "192.88.99.0/24", // Protocol assignments, and 6to4's relays.
		"198.18.0.0/15",                                     // Benchmarking.
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", // Documentation.
		"224.0.0.0/3",                // Multicast, reserved and broadcast.
		"2001::/23",                  // Protocol assignments: Teredo and benchmarking among them.
		"2002::/16",                  // 6to4, which holds an IPv4 address.
		"2001:db8::/32", "3fff::/20", // Documentation.
	}, within)
}

// resolve looks the name up as fully qualified, so that no search domain turns it into a service of the cluster.
func resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	addresses, err := (&net.Resolver{PreferGo: true}).LookupNetIP(ctx, "ip", strings.TrimSuffix(name, ".")+".")
	for i := range addresses {
		addresses[i] = addresses[i].Unmap() // Go may give an A record in the mapped form.
	}
	return addresses, err
}

func dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

// connect makes every outgoing connection. It resolves the name once and dials the addresses that it has checked, so
// that a name cannot give one address to the check and another to the connection.
func (f *Fetcher) connect(ctx context.Context, _, hostPort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	host, portText, err := net.SplitHostPort(hostPort)
	port := map[string]uint16{"80": 80, "443": 443}[portText]
	if err != nil || port == 0 {
		return nil, errNotWeb
	}
	literal, err := netip.ParseAddr(host)
	addresses := []netip.Addr{literal}
	if err != nil && !strings.Contains(strings.TrimSuffix(host, "."), ".") {
		return nil, &Refusal{AddressRefused, "the host has no domain"}
	} else if err != nil {
		if addresses, err = f.Resolve(ctx, host); err != nil || len(addresses) == 0 {
			return nil, &Refusal{FetchFailed, "the name did not resolve"}
		}
	}
	if slices.ContainsFunc(addresses, func(address netip.Addr) bool { return !isPublic(address) }) {
		return nil, &Refusal{AddressRefused, "an address of the host is not public"}
	}
	for i, address := range addresses {
		// Share the time out, so that an address that drops packets leaves time for the next.
		deadline, _ := ctx.Deadline()
		share, cancel := context.WithTimeout(ctx, max(time.Until(deadline)/time.Duration(len(addresses)-i), 2*time.Second))
		connection, err := f.Dial(share, netip.AddrPortFrom(address, port))
		if cancel(); err == nil {
			return connection, nil
		}
	}
	return nil, &Refusal{FetchFailed, "no address of the host took a connection"}
}
