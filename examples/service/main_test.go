package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/store/embedded"
)

// TestMain lets a test run this binary as the shop.
func TestMain(m *testing.M) {
	if os.Getenv("SHOP_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

// process starts a shop, lets use call it, and requires a clean exit on SIGTERM.
func process(t *testing.T, flag string, use func(client)) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "-listen=127.0.0.1:0", flag)
	cmd.Env = append(os.Environ(), "SHOP_TEST_MAIN=1", "SHOP_CUSTOMERS=alice:pw")
	stderr, err := cmd.StderrPipe()
	ok(t, err)
	ok(t, cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		t.Log(lines.Text())
		if _, url, found := strings.Cut(lines.Text(), "listening on "); found {
			use(client{t, url[:strings.IndexByte(url, '"')]})
			ok(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	ok(t, cmd.Wait())
}

func TestRestart(t *testing.T) {
	etcd, err := embedded.Start(t.Context(), embedded.Config{})
	ok(t, err)
	defer etcd.Close()
	for _, flag := range []string{"-data=" + t.TempDir(), "-etcd=" + etcd.Endpoint()} {
		process(t, flag, func(c client) { c.call("alice", "POST", "/orders", `{"id":"o-1","cents":1}`, 202) })
		process(t, flag, func(c client) { c.call("alice", "GET", "/orders/o-1", "", 200) })
	}
}
