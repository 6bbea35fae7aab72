// This is compiled together with the generated client.
package main

import (
	"context"
	"fmt"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	api := must(NewClientWithResponses(os.Args[1]))
	var jobs []NewJob
	for _, id := range []string{"j1", "j2"} {
		jobs = append(jobs, NewJob{Kind: "publish", Id: &id, Batch: new("b"), Timeout: new("1m"), Args: map[string]string{"topic": "t", "type": "a"}})
	}
	receipts := *must(api.JobsEnqueueManyWithResponse(ctx, ManyJobs{Jobs: jobs})).JSON200
	fmt.Println(receipts[0].Outcome, receipts[1].Outcome)
	fmt.Println(must(api.JobsWaitWithResponse(ctx, &JobsWaitParams{Id: receipts[0].Id})).JSON200.State)

	must(api.BatchesCloseWithResponse(ctx, BatchClosing{Name: "b"}))
	batch := must(api.BatchesWaitWithResponse(ctx, &BatchesWaitParams{Name: "b"})).JSON200
	fmt.Println(batch.State, batch.Total)
	page := must(api.JobsListWithResponse(ctx, &JobsListParams{State: &[]JobsListParamsState{"succeeded", "failed"}, Limit: new(int64(10))})).JSON200
	fmt.Println(len(page.Items), "jobs")

	missing := must(api.JobsCancelWithResponse(ctx, JobRef{Id: "nonesuch"}))
	fmt.Println(missing.StatusCode(), missing.JSONDefault.Code)
}
