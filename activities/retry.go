package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

// retryPolicy doubles its wait from first to longest, and gives up after deadline.
type retryPolicy struct{ first, longest, deadline time.Duration }

// retryPolicies holds every class that is retried. The others are permanent.
var retryPolicies = map[fault.Class]retryPolicy{
	fault.NotReady:    {first: 100 * time.Millisecond, longest: 750 * time.Millisecond, deadline: time.Minute},
	fault.Busy:        {first: 100 * time.Millisecond, longest: 5 * time.Second, deadline: 5 * time.Minute},
	fault.Unreachable: {first: 250 * time.Millisecond, longest: 4 * time.Second, deadline: 2 * time.Minute},
	fault.Interrupted: {first: 100 * time.Millisecond, longest: 4 * time.Second, deadline: 2 * time.Minute},
}

func (p retryPolicy) wait(attempt int32) time.Duration {
	return min(p.first<<min(attempt-1, 16), p.longest)
}

// exhausted also asks for a fair number of tries, so that time spent queued
// or with the worker down does not use up the deadline alone.
func (p retryPolicy) exhausted(attempt int32, elapsed time.Duration) bool {
	var waited time.Duration
	for n := int32(1); n < attempt && waited < p.deadline; n++ {
		waited += p.wait(n)
	}
	return elapsed >= p.deadline && waited >= min(p.deadline/4, 15*time.Second)
}

// failure turns a driver's error into Temporal's, which says whether and when to try again.
func failure(ctx context.Context, err error, once bool) error {
	if temporal.IsCanceledError(context.Cause(ctx)) {
		return temporal.NewCanceledError()
	}
	classed, message := fault.Of(err), err.Error()
	if ctx.Err() != nil {
		classed = fault.Interrupted.Errorf("%w", err)
	}
	policy, retried := retryPolicies[classed.Class]
	if retried && (!once || classed.Class != fault.Interrupted) {
		if classed.Patience > 0 {
			policy.deadline = classed.Patience
		}
		info := activity.GetInfo(ctx)
		elapsed := time.Since(info.ScheduledTime)
		if !policy.exhausted(info.Attempt, elapsed) {
			activity.GetMetricsHandler(ctx).WithTags(map[string]string{"class": string(classed.Class)}).
				Counter("holdfast_step_retries").Inc(1)
			return temporal.NewApplicationErrorWithOptions(message, string(classed.Class), temporal.ApplicationErrorOptions{
				NextRetryDelay: policy.wait(info.Attempt),
				Category:       temporal.ApplicationErrorCategoryBenign,
			})
		}
		message = fmt.Sprintf("%s (gave up after %d tries in %s)", message, info.Attempt, elapsed.Round(time.Second))
	}
	if classed.Hint != "" {
		message += ". " + classed.Hint
	}
	return temporal.NewNonRetryableApplicationError(message, string(classed.Class), nil)
}
