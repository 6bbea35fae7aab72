package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/tenure/tenure/store/embedded"
)

func demonstrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()
	dir, err := os.MkdirTemp("", "tenure-leader")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	processes := map[int]*os.Process{}
	for range 2 {
		child := exec.CommandContext(ctx, os.Args[0], "-endpoints", etcd.Endpoint(), "-dir", dir)
		child.Stdout = input
		child.Stderr = os.Stderr
		if err := child.Start(); err != nil {
			return err
		}
		processes[child.Process.Pid] = child.Process
		defer func() {
			cancel()
			_ = child.Wait() // it was killed
		}()
	}
	if err := input.Close(); err != nil {
		return err
	}

	lines := bufio.NewScanner(output)
	killed, oldToken, err := nextWrite(lines)
	if err != nil {
		return err
	}
	fmt.Printf("We kill process-%d.\n", killed)
	if err := processes[killed].Kill(); err != nil {
		return err
	}
	for writer := killed; writer == killed; {
		writer, _, err = nextWrite(lines)
		if err != nil {
			return err
		}
	}

	file, err := openResource(dir)
	if err != nil {
		return err
	}
	err = file.write(oldToken, "late")
	if !errors.Is(err, errStale) {
		return errors.Join(errors.New("a stale write was not refused"), err)
	}
	fmt.Println("Had it only been paused, its next write would be refused:", err)
	return nil
}

func nextWrite(lines *bufio.Scanner) (pid int, token int64, err error) {
	if !lines.Scan() {
		return 0, 0, errors.New("both processes have ended")
	}
	fmt.Println(" ", lines.Text())
	_, err = fmt.Sscanf(lines.Text(), "process-%d wrote the file with token %d", &pid, &token)
	return pid, token, err
}
