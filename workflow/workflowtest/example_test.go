package workflowtest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/workflow"
	"github.com/tenure/tenure/workflow/workflowtest"
)

func ExampleRun() {
	trial := workflow.New[string, string]("trial")
	paid := workflow.NewSignal[string]("paid")
	code := func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		if err := run.Sleep(ctx, "free month", 30*24*time.Hour); err != nil {
			return "", err
		}
		return paid.Receive(ctx, run, "payment", 48*time.Hour)
	}

	result := workflowtest.Run(context.Background(), trial, code, "ann", workflowtest.Send(time.Hour, paid, "pro"))
	fmt.Println(result.Value, result.Steps, result.Elapsed)

	result = workflowtest.Run(context.Background(), trial, code, "bob")
	fmt.Println(result.State, result.Err)
	// Output:
	// pro [free month payment] 720h0m0s
	// failed step "payment": no signal came within 48h0m0s
}
