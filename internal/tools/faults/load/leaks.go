package load

import (
	"context"
	"runtime"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// StopReport reports a stop, with the goroutines of this module that the process still has, apart from the caller's.
func StopReport(process string, stoppedAt int64) check.Report {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var pace backoff.Loop
	left := otherGoroutines()
	for len(left) > 0 && pace.Wait(ctx) { // a goroutine that has been waited for may not have exited yet
		left = otherGoroutines()
	}
	return check.Report{Process: process, Kind: check.Stopped, Numbers: []int64{stoppedAt, int64(len(left))}, Error: strings.Join(left, "\n\n")}
}

func otherGoroutines() (stacks []string) {
	dump := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if strings.Contains(stack, "github.com/tenure/tenure/") && !strings.Contains(stack, "otherGoroutines") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
