package workflows

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// pickupTimeout is how long a step may wait for a worker before its host counts as unserved.
const pickupTimeout = 5 * time.Second

// call runs a step on a host and waits for it, also through a cancel. Its
// error is a cancellation or a *fault.Error without Temporal's wrapping.
// The summary is what Temporal's UI shows beside the step's name.
func call[In, Out any](ctx workflow.Context, host fleet.Target, s step.Step[In, Out], summary string, in In) (Out, error) {
	return execute(ctx, s, stepOptions(host, s, summary), in)
}

// firstCall is call for a run's first step on a host, which must change
// nothing. It fails within seconds when no worker serves the host.
func firstCall[In, Out any](ctx workflow.Context, host fleet.Target, s step.Step[In, Out], summary string, in In) (Out, error) {
	options := stepOptions(host, s, summary)
	if parent := workflow.GetInfo(ctx).ParentWorkflowExecution; parent != nil && strings.HasPrefix(parent.ID, string(fleetLock)+"/") {
		// The parent has just read the host. Its worker may be busy with this run's own siblings.
		return execute(ctx, s, options, in)
	}
	options.ScheduleToStartTimeout = pickupTimeout
	out, err := execute(ctx, s, options, in)
	if errors.Is(err, errNotPickedUp) {
		// The time may have passed while the server itself was down.
		out, err = execute(ctx, s, options, in)
	}
	if errors.Is(err, errNotPickedUp) {
		err = fault.Unreachable.Errorf("no worker serves the %s host %s. Start `holdfast worker` with a file that names it", host.Kind, host.Name)
	}
	return out, err
}

var errNotPickedUp = errors.New("no worker took the step")

func stepOptions[In, Out any](host fleet.Target, s step.Step[In, Out], summary string) workflow.ActivityOptions {
	options := workflow.ActivityOptions{
		TaskQueue:           step.Queue(host),
		Summary:             summary,
		StartToCloseTimeout: cmp.Or(s.Timeout, step.DefaultTimeout),
		HeartbeatTimeout:    step.HeartbeatTimeout,
		WaitForCancellation: true,
		// This paces only attempts that were lost with their worker. An attempt
		// that fails names its own wait and deadline, by its class.
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 2 * time.Second},
	}
	if s.Transfer {
		options.TaskQueue = step.TransferQueue(host)
	}
	if s.Once {
		options.RetryPolicy.NonRetryableErrorTypes = []string{
			string(fault.Interrupted), "TemporalTimeout:Heartbeat", "TemporalTimeout:StartToClose",
		}
	}
	return options
}

func execute[In, Out any](ctx workflow.Context, s step.Step[In, Out], options workflow.ActivityOptions, in In) (out Out, err error) {
	err = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), s.Name, in).Get(ctx, &out)
	return out, plain(s.Name, err)
}
