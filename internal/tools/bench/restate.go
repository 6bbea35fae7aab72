//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	restate "github.com/restatedev/sdk-go"
	restateserver "github.com/restatedev/sdk-go/server"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/tools/cluster"
)

var restatePartitions = flag.Int("restate-partitions", 0, "how many Restate has, in place of the number that suits each language best")

// bestPartitions were found by trying 1, 2 and 4.
var bestPartitions = map[string]int{inGo: 1, typescript.name: 2}

// Restate asks GitHub for its latest version as it starts, and no setting turns that off. So the benchmark runs Restate's side in a copy
// of itself, in a network namespace that has only loopback. This variable gives that copy its language and the lab's folder.
const restateVariable = "TENURE_BENCH_RESTATE"

const inGo = "Go"

func workflowVsRestate(ctx context.Context, l *lab) error {
	return l.compare("workflow_vs_restate", "runs/s",
		side{name: "Tenure", measure: func() (float64, error) { return l.withWorkflows(ctx, workflowRate) }},
		side{name: "Restate", measure: func() (float64, error) { return l.measureRestate(ctx, inGo) }})
}

func countStepsOnRestate(ctx restate.WorkflowContext, steps int) (count int, err error) {
	for i := 0; i < steps && err == nil; i++ {
		count, err = restate.Run(ctx, func(restate.RunContext) (int, error) { return count + 1, nil })
	}
	return count, err
}

// serveCounting is the workflow's service in Go. It runs in its callers' process, as Tenure's worker does.
func serveCounting(ctx context.Context, address string) error {
	counting := restate.NewWorkflow("counting").Handler("run", restate.NewWorkflowHandler(countStepsOnRestate))
	return restateserver.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(counting).Start(ctx, address)
}

// measureRestate returns the runs a second of a workflow in a language.
func (l *lab) measureRestate(ctx context.Context, language string) (float64, error) {
	self, err := os.Executable()
	_, notInstalled := l.scriptsDir(ctx)
	if err := errors.Join(err, notInstalled); err != nil {
		return 0, err
	}
	isolated := exec.CommandContext(ctx, self, os.Args[1:]...)
	isolated.Env = append(os.Environ(), restateVariable+"="+language+" "+l.dir)
	isolated.Stderr = os.Stderr
	isolated.Cancel = func() error { return isolated.Process.Signal(syscall.SIGTERM) }
	isolated.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	rate, err := isolated.Output()
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(string(rate), 64)
}

// printRestate is what that copy does.
func printRestate(ctx context.Context, setting string) error {
	language, dir, _ := strings.Cut(setting, " ")
	l := &lab{dir: dir}
	*restatePartitions = cmp.Or(*restatePartitions, bestPartitions[language])
	if err := cluster.Run(ctx, "", "ip", "link", "set", "lo", "up"); err != nil {
		return err
	}
	address := cluster.FreeAddresses(ctx, 1)[0]
	if language == inGo {
		serving, stop := context.WithCancel(ctx)
		var service errgroup.Group
		service.Go(func() error { return serveCounting(serving, address) })
		rate, err := l.withRestate(ctx, address, workflowRate)
		stop()
		fmt.Print(rate)
		return errors.Join(err, service.Wait())
	}
	_, port, _ := net.SplitHostPort(address)
	service, err := l.startScript(ctx, nil, "node", "restate.js", port)
	if err != nil {
		return err
	}
	defer service.kill()
	rate, err := l.withRestate(ctx, address, workflowRate)
	fmt.Print(rate)
	return err
}

// withRestate starts a server, which syncs its log as etcd does, for the service at an address.
func (l *lab) withRestate(ctx context.Context, service string, measure func(runner) (float64, error)) (float64, error) {
	scripts, err := l.scriptsDir(ctx)
	dir, badDir := os.MkdirTemp(l.dir, "restate-")
	binaries, _ := filepath.Glob(filepath.Join(scripts, "node_modules/@restatedev/restate-server-*/bin/restate-server")) // the pattern is valid
	if err := errors.Join(err, badDir, expect("servers of Restate", len(binaries), 1)); err != nil {
		return 0, err
	}
	addresses := cluster.FreeAddresses(ctx, 3)
	ingress, admin := addresses[1], addresses[2]
	server := exec.CommandContext(ctx, binaries[0], "--base-dir", dir, "--listen-mode", "tcp", "--log-filter", "off", "--no-logo",
		"--bind-address", addresses[0], "--advertised-address", "http://"+addresses[0], "--advertised-host", "127.0.0.1",
		"--default-num-partitions", strconv.Itoa(*restatePartitions))
	server.Env = []string{"RESTATE_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=true", "RESTATE_INGRESS__BIND_ADDRESS=" + ingress, "RESTATE_ADMIN__BIND_ADDRESS=" + admin}
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = server.Process.Kill() // it may have died by itself
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}()

	web := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	run := runner(func(steps int) (int, error) {
		answer, err := post(ctx, web, "http://"+ingress+"/counting/"+rand.Text()+"/run", strconv.Itoa(steps))
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(answer)
	})
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var notUp error
	err = until(starting, 200*time.Millisecond, func() (bool, error) {
		_, notUp = post(starting, web, "http://"+admin+"/deployments", `{"uri": "http://`+service+`"}`)
		if notUp == nil {
			notUp = run.check(1)
		}
		return notUp == nil, nil
	})
	if err != nil {
		return 0, errors.Join(err, notUp)
	}
	return measure(run)
}

func post(ctx context.Context, web *http.Client, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: status %d: %s", url, response.StatusCode, answer)
	}
	return string(answer), err
}
