package activities

import (
	"context"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// beatInterval also bounds how long a cancel takes to reach a step.
const beatInterval = 500 * time.Millisecond

type queues struct{ steps, transfers worker.ActivityRegistry }

// serve registers a step. Its attempts heartbeat, and fail by the retry policies.
func serve[In, Out any](q queues, s step.Step[In, Out], do func(context.Context, In) (Out, error)) {
	registry := q.steps
	if s.Transfer {
		registry = q.transfers
	}
	registry.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		ctx, stop := keepBeating(ctx)
		defer stop()
		out, err := do(ctx, in)
		if err != nil {
			return out, failure(ctx, err, s.Once)
		}
		return out, nil
	}, activity.RegisterOptions{Name: s.Name})
}

type beatKey struct{}

func keepBeating(ctx context.Context) (_ context.Context, stop func()) {
	beat := new(atomic.Pointer[fleet.Beat])
	beat.Store(&fleet.Beat{})
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(beatInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				activity.RecordHeartbeat(ctx, *beat.Load())
			case <-stopping:
				return
			}
		}
	}()
	return context.WithValue(ctx, beatKey{}, beat), func() { close(stopping); <-stopped }
}

// report says what the running step is doing. It is cheap enough to call for every block.
func report(ctx context.Context, now fleet.Beat) {
	if beat, ok := ctx.Value(beatKey{}).(*atomic.Pointer[fleet.Beat]); ok {
		beat.Store(&now)
	}
}
