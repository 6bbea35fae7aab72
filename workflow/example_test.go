package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
	"github.com/tenure/tenure/workflow"
)

// startNode runs a scheduler on an embedded etcd, until stop is called.
func startNode() (ctx context.Context, jobs *scheduler.Scheduler, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	etcd := must(embedded.Start(ctx, embedded.Config{}))
	st := must(store.Open(ctx, etcd.Client(), store.Config{}))
	jobs = must(scheduler.New(st, scheduler.Config{}))
	stopped := make(chan error)
	go func() { stopped <- jobs.Run(ctx) }()
	return ctx, jobs, func() {
		cancel()
		check(errors.Join(<-stopped, st.Close(), etcd.Close()))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func Example() {
	ctx, jobs, stop := startNode()
	defer stop()

	welcome := workflow.New[string, string]("welcome")
	check(workflow.Handle(jobs, welcome, func(ctx context.Context, run *workflow.Run, name string) (string, error) {
		account, err := workflow.Do(ctx, run, "create account", func(context.Context, *workflow.Step) (string, error) {
			fmt.Println("creating an account, once")
			return "account of " + name, nil
		})
		if err != nil {
			return "", err
		}
		return account, run.Sleep(ctx, "pause", 50*time.Millisecond)
	}))
	receipt := must(jobs.Enqueue(ctx, welcome.Job("ann")))
	fmt.Println(must(welcome.Wait(ctx, receipt.JobRef)))
	// Output:
	// creating an account, once
	// account of ann
}

func ExampleSelect() {
	ctx, jobs, stop := startNode()
	defer stop()

	review := workflow.New[string, string]("review")
	approved := workflow.NewSignal[struct{}]("approved")
	rejected := workflow.NewSignal[string]("rejected")
	check(workflow.Handle(jobs, review, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		var reason string
		signal, err := workflow.Select(ctx, run, "verdict", 72*time.Hour, approved.Into(nil), rejected.Into(&reason))
		switch {
		case errors.Is(err, workflow.ErrTimeout):
			return "nobody answered", nil
		case err != nil:
			return "", err
		case signal == rejected.Name():
			return "rejected: " + reason, nil
		}
		return "approved", nil
	}))
	receipt := must(jobs.Enqueue(ctx, review.Job("expenses")))
	check(rejected.Send(ctx, receipt.JobRef, "no receipts"))
	fmt.Println(must(review.Wait(ctx, receipt.JobRef)))
	// Output: rejected: no receipts
}

func ExampleRun_UndoJob() {
	ctx, jobs, stop := startNode()
	defer stop()

	release := scheduler.NewKind[string]("release")
	check(scheduler.Handle(jobs, release, func(_ context.Context, _ *scheduler.Attempt, seat string) error {
		fmt.Println("released seat", seat)
		return nil
	}))
	booking := workflow.New[string, struct{}]("booking")
	check(workflow.Handle(jobs, booking, func(ctx context.Context, run *workflow.Run, seat string) (none struct{}, _ error) {
		run.UndoJob(ctx, "release", release.Job(seat))
		return none, run.Do(ctx, "reserve", func(context.Context, *workflow.Step) error {
			fmt.Println("reserved seat", seat)
			return scheduler.Permanent(errors.New("the confirmation was lost"))
		})
	}))
	receipt := must(jobs.Enqueue(ctx, booking.Job("12A")))
	fmt.Println(must(receipt.Wait(ctx)).State)
	// Output:
	// reserved seat 12A
	// released seat 12A
	// failed
}

func ExampleWorkflow_WithVersion() {
	ctx, jobs, stop := startNode()
	defer stop()

	signup := workflow.New[string, string]("signup").WithVersion(2)
	check(workflow.Handle(jobs, signup, func(ctx context.Context, run *workflow.Run, _ string) (string, error) {
		if run.Version() < 2 {
			return "no check", nil // a run that began before version 2 keeps its old path
		}
		return workflow.Do(ctx, run, "fraud-check", func(context.Context, *workflow.Step) (string, error) { return "checked", nil })
	}))
	receipt := must(jobs.Enqueue(ctx, signup.Job("ann")))
	fmt.Println(must(signup.Wait(ctx, receipt.JobRef)))
	// Output: checked
}

func ExamplePlanRetry() {
	ctx, jobs, stop := startNode()
	defer stop()

	succeed := func(context.Context, *workflow.Step) error { return nil }
	order := workflow.New[string, struct{}]("order")
	check(workflow.Handle(jobs, order, func(ctx context.Context, run *workflow.Run, _ string) (none struct{}, _ error) {
		run.Undo(ctx, "refund", succeed)
		return none, errors.Join(run.Do(ctx, "charge", succeed), run.Do(ctx, "ship", succeed))
	}))
	receipt := must(jobs.Enqueue(ctx, order.Job("o-1")))
	must(order.Wait(ctx, receipt.JobRef))

	plan := must(workflow.PlanRetry(ctx, receipt.JobRef, "charge"))
	fmt.Println("first", plan.Undos)
	for _, step := range plan.Steps {
		fmt.Println("then", step.Name, "- new id:", step.NewID)
	}
	// Output:
	// first [refund]
	// then charge - new id: true
	// then ship - new id: true
}

func ExampleRun_Undo() {
	ctx, jobs, stop := startNode()
	defer stop()

	say := func(text string) func(context.Context, *workflow.Step) error {
		return func(context.Context, *workflow.Step) error {
			fmt.Println(text)
			return nil
		}
	}
	trip := workflow.New[string, struct{}]("trip")
	check(workflow.Handle(jobs, trip, func(ctx context.Context, run *workflow.Run, _ string) (none struct{}, _ error) {
		for _, part := range []string{"flight", "hotel"} {
			run.Undo(ctx, "cancel "+part, say("cancelled the "+part))
			if err := run.Do(ctx, "book "+part, say("booked the "+part)); err != nil {
				return none, err
			}
		}
		return none, run.Do(ctx, "pay", func(context.Context, *workflow.Step) error {
			return scheduler.Permanent(errors.New("the card was declined"))
		})
	}))
	receipt := must(jobs.Enqueue(ctx, trip.Job("Oslo").With(scheduler.Options{ID: "trip-1"})))
	_, err := trip.Wait(ctx, receipt.JobRef)
	fmt.Println(err)
	// Output:
	// booked the flight
	// booked the hotel
	// cancelled the hotel
	// cancelled the flight
	// run "trip-1" has the outcome failed: step "pay": the card was declined
}

func ExampleAll() {
	ctx, jobs, stop := startNode()
	defer stop()

	quote := scheduler.NewKind[string]("quote")
	check(scheduler.Handle(jobs, quote, func(_ context.Context, job *scheduler.Attempt, carrier string) error {
		return scheduler.SetResult(job, 100*len(carrier))
	}))
	cheapest := workflow.New[[]string, int]("cheapest")
	check(workflow.Handle(jobs, cheapest, func(ctx context.Context, run *workflow.Run, carriers []string) (int, error) {
		prices := make([]int, len(carriers))
		var calls []func(context.Context) error
		for i, carrier := range carriers {
			calls = append(calls, func(ctx context.Context) (err error) {
				prices[i], err = workflow.Call[int](ctx, run, "ask "+carrier, quote.Job(carrier))
				return err
			})
		}
		if err := workflow.All(ctx, run, calls...); err != nil {
			return 0, err
		}
		return slices.Min(prices), nil
	}))
	receipt := must(jobs.Enqueue(ctx, cheapest.Job([]string{"post", "van", "courier"})))
	fmt.Println(must(cheapest.Wait(ctx, receipt.JobRef)))
	// Output: 300
}

func ExampleCallBatch() {
	ctx, jobs, stop := startNode()
	defer stop()

	resize := scheduler.NewKind[int]("resize")
	check(scheduler.Handle(jobs, resize, func(context.Context, *scheduler.Attempt, int) error { return nil }))
	album := workflow.New[int, int]("album")
	check(workflow.Handle(jobs, album, func(ctx context.Context, run *workflow.Run, photos int) (int, error) {
		var members []scheduler.Job
		for photo := range photos {
			members = append(members, resize.Job(photo))
		}
		batch, err := workflow.CallBatch(ctx, run, "resize all", members)
		return batch.Succeeded, err
	}))
	receipt := must(jobs.Enqueue(ctx, album.Job(250)))
	fmt.Println(must(album.Wait(ctx, receipt.JobRef)))
	// Output: 250
}

func ExampleWorkflow_Continue() {
	ctx, jobs, stop := startNode()
	defer stop()

	countdown := workflow.New[int, string]("countdown")
	check(workflow.Handle(jobs, countdown, func(ctx context.Context, run *workflow.Run, left int) (string, error) {
		if left == 0 {
			return "lift-off", nil
		}
		if err := run.Sleep(ctx, "tick", time.Millisecond); err != nil {
			return "", err
		}
		return "", countdown.Continue(run, left-1)
	}))
	receipt := must(jobs.Enqueue(ctx, countdown.Job(3)))
	fmt.Println(must(countdown.Wait(ctx, receipt.JobRef)))
	// Output: lift-off
}

// A cart is an entity: the first question starts its run, and a request id keeps a repeat from adding twice.
func ExampleQuestion() {
	ctx, jobs, stop := startNode()
	defer stop()

	add := workflow.NewQuestion[string, int]("add")
	cart := workflow.New[[]string, int]("cart").Receiving(add)
	check(workflow.Handle(jobs, cart, func(ctx context.Context, run *workflow.Run, items []string) (int, error) {
		for i := 0; !run.IsLong(); i++ {
			asked, err := add.Receive(ctx, run, fmt.Sprint("add ", i), 0)
			if err != nil {
				return 0, err
			}
			items = append(items, asked.Payload)
			workflow.SetState(ctx, run, items)
			if err := asked.Answer(ctx, run, fmt.Sprint("answer ", i), len(items)); err != nil {
				return 0, err
			}
		}
		return 0, cart.Continue(run, items)
	}))

	anns := jobs.Queue("").Job("cart-of-ann")
	for _, item := range []string{"tea", "tea", "milk"} {
		count, err := add.Ask(ctx, anns, item, workflow.SendOptions{RequestID: "add-" + item, Start: new(cart.Job(nil))})
		fmt.Println(count, err)
	}
	fmt.Println(must(workflow.GetState[[]string](ctx, anns)))
	// Output:
	// 1 <nil>
	// 1 <nil>
	// 2 <nil>
	// [tea milk]
}

func ExampleEmit() {
	ctx, jobs, stop := startNode()
	defer stop()

	poem := workflow.New[int, int]("poem")
	check(workflow.Handle(jobs, poem, func(ctx context.Context, run *workflow.Run, _ int) (int, error) {
		return 0, run.Do(ctx, "write", func(ctx context.Context, step *workflow.Step) error {
			if step.Attempt() == 1 {
				check(workflow.Emit(ctx, step, "Roses are blue"))
				return scheduler.RetryAfter(0, errors.New("the model has hung up"))
			}
			return workflow.Emit(ctx, step, "Roses are red")
		})
	}))
	run := must(jobs.Enqueue(ctx, poem.Job(0))).JobRef

	for chunk, err := range scheduler.Follow[string](ctx, run, 0) {
		check(err)
		if chunk.DropFrom != 0 {
			fmt.Println("drop the chunks of step", chunk.Step, "from number", chunk.DropFrom)
			continue
		}
		fmt.Println(chunk.Number, chunk.Value)
	}
	// Output:
	// 1 Roses are blue
	// drop the chunks of step write from number 1
	// 3 Roses are red
}

// A plain job, unlike a run, has no signal to wait for. It hands its outcome to whoever has a token.
func Example_finishLater() {
	ctx, jobs, stop := startNode()
	defer stop()

	render := scheduler.NewResultKind[string, string]("render")
	renderFarm := make(chan string, 1)
	check(scheduler.HandleResult(jobs, render, func(ctx context.Context, job *scheduler.Attempt, _ string) (string, error) {
		token, err := job.FinishLater(ctx, 6*time.Hour)
		if err == nil {
			renderFarm <- token
		}
		return "", err
	}))
	job := must(jobs.Enqueue(ctx, render.Job("scene 1"))).JobRef

	check(scheduler.Finish(ctx, jobs, <-renderFarm, "scene-1.mp4"))
	fmt.Println(must(render.Wait(ctx, job)))
	// Output: scene-1.mp4
}
