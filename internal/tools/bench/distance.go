//go:build linux

package main

import (
	"context"
	"net"
	"slices"
	"time"
)

// distant returns the address by which a contender reaches its server: through a relay, if the run has a distance.
func (l *lab) distant(address string) string {
	if l.distance == 0 {
		return address
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "127.0.0.1:0" // which fails the trial
	}
	l.relays = append(l.relays, listener)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, address, l.distance/2)
		}
	}()
	return listener.Addr().String()
}

// relay ends when either side closes.
func relay(client net.Conn, address string, delay time.Duration) {
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		client.Close()
		return
	}
	go copyLate(client, server, delay)
	copyLate(server, client, delay)
}

// copyLate delays each piece by itself, as a wire does, so that many can be on their way.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	defer close(pieces)
	go func() {
		defer to.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the other direction sees the failure
		}
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		pieces <- piece{data: slices.Clone(buffer[:n]), due: time.Now().Add(delay)}
	}
}
