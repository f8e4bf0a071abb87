package starter

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/holdfast-vm/holdfast/fleet"
)

const (
	// pickupTimeout is how long a new run may wait while no worker polls.
	pickupTimeout = 5 * time.Second
	// partingTimeout bounds the last call made for a caller who has left.
	partingTimeout = 2 * time.Second
	// maxInputBytes leaves room for a run's state under Temporal's 2 MiB for a payload.
	maxInputBytes = 1536 << 10
	idBytes       = 6
	memoFleet     = "fleet"
)

// work is a workflow to start.
type work struct {
	workflowType string
	// title is a few words, such as "apply shop".
	title string
	fleet string
	hosts []string
	input any
	// identity is what makes two runs the same work. Without one, every run is new.
	identity any
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

func (w work) id(keys *fleet.Keyring) (string, error) {
	suffix := make([]byte, idBytes)
	if w.identity == nil {
		_, _ = rand.Read(suffix) // never fails
	} else {
		// Sealing is random, so equal work is equal only in the clear.
		identity, err := fleet.Opened(keys, w.identity)
		if err != nil {
			identity = w.identity
		}
		text, err := json.Marshal(identity)
		if err != nil {
			return "", err
		}
		copy(suffix, keys.Digest(text))
	}
	return fmt.Sprintf("%.100s-%s", notInID.ReplaceAllString(w.title, "-"), hex.EncodeToString(suffix)), nil
}

func start[T any](ctx context.Context, c *Client, w work) (*Run[T], error) {
	input, err := json.Marshal(fleet.Sealed(c.keys, w.input))
	if err != nil {
		return nil, newError(ErrRefused, "the request is not valid JSON: %v", err)
	}
	if len(input) > maxInputBytes {
		return nil, newError(ErrRefused, "the request takes %d KiB, and the limit is %d KiB. Share user-data through defaults or a count, or split the fleet",
			len(input)>>10, maxInputBytes>>10)
	}
	id, err := w.id(c.keys)
	if err != nil {
		return nil, err
	}
	for {
		runID, err := c.execute(ctx, id, w, input)
		if err == nil {
			if err := c.awaitWorker(ctx, id, runID); err != nil {
				return nil, err
			}
			return &Run[T]{client: c, id: id, runID: runID}, nil
		}
		running, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err)
		if !ok {
			return nil, fmt.Errorf("starting %s: %w", w.title, err)
		}
		run := &Run[T]{client: c, id: id, runID: running.RunId, joined: true}
		described, err := c.temporal.DescribeWorkflowExecution(ctx, id, run.runID)
		if err != nil {
			return nil, fmt.Errorf("joining %s: %w", id, err)
		}
		if !described.GetWorkflowExtendedInfo().GetCancelRequested() {
			return run, nil
		}
		// That run is undoing the work that this caller wants done.
		if _, err := run.Wait(ctx); ctx.Err() != nil {
			return nil, err
		}
	}
}

// execute tries the search attributes first. Asking whether the cluster has
// them would cost a call, and a permission that many callers lack.
func (c *Client) execute(ctx context.Context, id string, w work, input json.RawMessage) (runID string, err error) {
	options := client.StartWorkflowOptions{
		ID: id, TaskQueue: fleet.TaskQueue, StaticSummary: fmt.Sprintf("%.200s", w.title),
		Memo:                                     map[string]any{memoFleet: w.fleet},
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		TypedSearchAttributes: temporal.NewSearchAttributes(
			temporal.NewSearchAttributeKeyKeyword(fleet.SearchFleet).ValueSet(w.fleet),
			temporal.NewSearchAttributeKeyKeywordList(fleet.SearchHost).ValueSet(w.hosts),
		),
	}
	run, err := c.temporal.ExecuteWorkflow(ctx, options, w.workflowType, input)
	if _, rejected := errors.AsType[*serviceerror.InvalidArgument](err); rejected {
		options.TypedSearchAttributes = temporal.SearchAttributes{}
		run, err = c.temporal.ExecuteWorkflow(ctx, options, w.workflowType, input)
	}
	if err != nil {
		return "", err
	}
	return run.GetRunID(), nil
}

// awaitWorker returns once a worker has taken the new run. When there is none
// it withdraws the run, which would otherwise surprise whoever starts one later.
func (c *Client) awaitWorker(ctx context.Context, id, runID string) error {
	var lastPoll time.Time
	for {
		started, taken := c.watchPickup(ctx, id, runID)
		if taken || ctx.Err() != nil {
			return nil
		}
		queue, err := c.temporal.DescribeTaskQueue(ctx, fleet.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
		if err != nil || started.IsZero() {
			return nil //nolint:nilerr // the run has started, and Wait outlasts a server that is away
		}
		// Temporal lists a poller for minutes after its death. One that is alive but busy keeps polling.
		busy := false
		for _, poller := range queue.GetPollers() {
			if at := poller.GetLastAccessTime().AsTime(); at.After(started) && at.After(lastPoll) {
				busy, lastPoll = true, at
			}
		}
		if !busy {
			_ = c.temporal.TerminateWorkflow(ctx, id, runID, "no worker took it")
			return newError(ErrNoWorker, "no worker polls the task queue %s. Start `holdfast worker` on this cluster and namespace", fleet.TaskQueue)
		}
	}
}

// watchPickup follows a run's first events for pickupTimeout. The start time is the server's.
func (c *Client) watchPickup(ctx context.Context, id, runID string) (started time.Time, taken bool) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A deadline would make the server end the long poll early.
	defer time.AfterFunc(pickupTimeout, stop).Stop()
	for events := c.temporal.GetWorkflowHistory(ctx, id, runID, true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		switch {
		case err != nil:
			return started, false
		case event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
			started = event.GetEventTime().AsTime()
		case event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED:
			return started, true
		}
	}
	return started, true
}
