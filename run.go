package tenure

import (
	"context"
	"errors"
	"sync"
)

// Run calls the loops side by side, such as the Run methods of a scheduler, a webhook
// registry and a dashboard. If one fails, the context of the others ends. It returns
// when all have drained, with the error of each that failed.
func Run(ctx context.Context, loops ...func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	errs := make([]error, len(loops))
	var running sync.WaitGroup
	for i, loop := range loops {
		running.Go(func() {
			errs[i] = loop(ctx)
			if errs[i] != nil {
				stop()
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
