package workflows

import (
	"encoding/json"
	"errors"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// lockID is the workflow id that is a resource's lock.
func lockID(kind fleet.Kind, host fleet.Target, name string) string {
	return string(kind) + "/" + host.Key() + "/" + name
}

// awaitTurn returns once no workflow runs under the id. Another may start
// under it at once, so the caller tries its own start again, in a loop.
func awaitTurn(ctx workflow.Context, workflowID string) error {
	options := stepOptions(fleet.Target{}, step.AwaitTurn, workflowID)
	options.TaskQueue, options.WaitForCancellation = fleet.TaskQueue, false
	_, err := execute(ctx, step.AwaitTurn, options, workflowID)
	return err
}

// lockTaken reports whether a child did not start because its id is in use.
func lockTaken(err error) bool {
	_, taken := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err)
	return taken || temporal.IsWorkflowExecutionAlreadyStartedError(err)
}

// childOptions are those of a child that undoes its work when its parent is cancelled or ends.
func childOptions(ctx workflow.Context, id, summary string, host fleet.Target) workflow.ChildWorkflowOptions {
	options := workflow.ChildWorkflowOptions{
		WorkflowID:            id,
		StaticSummary:         summary,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WaitForCancellation:   true,
	}
	// A cluster that lacks an attribute rejects the child, so only the parent's own are passed on.
	fleetKey, hostKey := temporal.NewSearchAttributeKeyKeyword(fleet.SearchFleet), temporal.NewSearchAttributeKeyKeywordList(fleet.SearchHost)
	var inherited []temporal.SearchAttributeUpdate
	attributes := workflow.GetTypedSearchAttributes(ctx)
	if name, ok := attributes.GetKeyword(fleetKey); ok {
		inherited = append(inherited, fleetKey.ValueSet(name))
	}
	if attributes.ContainsKey(hostKey) {
		inherited = append(inherited, hostKey.ValueSet([]string{host.Name}))
	}
	options.TypedSearchAttributes = temporal.NewSearchAttributes(inherited...)
	return options
}

// lockedChild is a child workflow whose id is a lock.
type lockedChild struct {
	id, workflowType, summary string
	host                      fleet.Target
	input                     json.RawMessage

	// waiting is set while another workflow has the id, and running while this child has.
	waiting, running bool
	// started is set once the child has got the lock.
	started bool
}

// run starts the child when its turn comes and waits for its end, also through
// a cancel. The error is as Temporal gives it.
func (c *lockedChild) run(ctx workflow.Context, launches *launcher, result any) error {
	for {
		child, err := launches.start(ctx, c)
		if err == nil {
			c.started, c.running = true, true
			err = child.Get(ctx, result)
			c.running = false
			return err
		}
		if !lockTaken(err) {
			return err
		}
		c.waiting = true
		err = awaitTurn(ctx, c.id)
		c.waiting = false
		if err != nil {
			return err
		}
	}
}

// progress returns the id of the child while it runs, or the step that waits for its turn.
func (c *lockedChild) progress() (workflowID string, waiting *fleet.Step) {
	switch {
	case c.running:
		return c.id, nil
	case c.waiting:
		return "", &fleet.Step{Name: fleet.StepAwaitTurn, Beat: fleet.Beat{Doing: "waiting for " + c.id, Behind: c.id}}
	default:
		return "", nil
	}
}

// launchBytes bounds the inputs of the children started in one workflow task.
// Temporal ends a workflow whose task answers with more than 4 MB.
const launchBytes = 1 << 20

// launcher starts a workflow's children.
type launcher struct{ unconfirmedBytes int }

func (l *launcher) start(ctx workflow.Context, c *lockedChild) (workflow.ChildWorkflowFuture, error) {
	size := len(c.input)
	if err := workflow.Await(ctx, func() bool { return l.unconfirmedBytes == 0 || l.unconfirmedBytes+size <= launchBytes }); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.unconfirmedBytes += size
	defer func() { l.unconfirmedBytes -= size }()
	ctx = workflow.WithChildOptions(ctx, childOptions(ctx, c.id, c.summary, c.host))
	child := workflow.ExecuteChildWorkflow(ctx, c.workflowType, c.input)
	return child, child.GetChildWorkflowExecution().Get(ctx, nil)
}
