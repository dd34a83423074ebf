// Package loopback hands out addresses that tests running side by side do not share.
package loopback

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
)

// IPv6 is the only IPv6 loopback address, so servers on it differ by port alone.
const IPv6 = "::1"

// last starts at random, which keeps processes apart among the eight million addresses used.
var last atomic.Uint32

func init() { last.Store(rand.Uint32()) }

// IP returns an address in 127.0.0.0/8 that this process has not used. Linux routes them all to lo.
func IP() string {
	for {
		n := last.Add(1)
		if host := byte(n); host != 0 && host != 255 {
			return netip.AddrFrom4([4]byte{127, 64 + byte(n>>16)%128, byte(n >> 8), host}).String()
		}
	}
}

// FreePort returns a TCP port that is free on ip.
func FreePort(ip string) (int, error) {
	ports, err := FreePorts(ip, 1)
	if err != nil {
		return 0, err
	}
	return ports[0], nil
}

// FreePorts returns that many different TCP ports that are free on ip.
func FreePorts(ip string, count int) ([]int, error) {
	// A child that is forked meanwhile would keep the ports taken until it executes its program.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ports []int
	for range count {
		listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// Address returns a free host:port. The IP is new, so no one takes the port before the caller listens.
func Address() (netip.AddrPort, error) {
	ip := IP()
	port, err := FreePort(ip)
	return netip.AddrPortFrom(netip.MustParseAddr(ip), uint16(port)), err
}
