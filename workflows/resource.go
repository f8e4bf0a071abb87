package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

// run is the work on one resource, under its lock.
type run struct {
	// header has its fleet name and targets filled in.
	header fleet.Header
	host   fleet.Target
	result fleet.Result
	// undone is set by a workflow that failed and put everything back.
	undone bool
}

// resourceKind says how to read the request of one kind of resource.
type resourceKind[R request] struct {
	kind   fleet.Kind
	locate func(R) (header fleet.Header, host string)
}

// run decodes and checks the input, finds its host, takes the resource's lock
// and calls body. It turns body's error into the result's status and error: a
// fleet.Problems is a refusal, with nothing changed.
func (k resourceKind[R]) run(ctx workflow.Context, input json.RawMessage, body func(workflow.Context, *run, R) error) (fleet.Result, error) {
	r := &run{result: fleet.Result{Kind: k.kind, Action: fleet.None, Status: fleet.Planned}}
	var child lockedChild
	info := workflow.GetInfo(ctx)
	answerProgress(ctx, func() fleet.Progress {
		now := fleet.ResourceProgress{Result: r.result, Started: info.WorkflowStartTime, Workflow: info.WorkflowExecution.ID}
		if child.id != "" {
			now.Workflow, now.Step = child.progress()
		}
		return fleet.Progress{ID: info.WorkflowExecution.ID, Resources: []fleet.ResourceProgress{now}}
	})

	req, err := decode[R](input)
	if err != nil {
		return r.finish(ctx, err)
	}
	header, hostName := k.locate(req)
	r.header, r.result.Name, r.result.Host = header, header.Name, hostName
	r.header.Fleet = cmp.Or(header.Fleet, fleet.DefaultName)
	if r.host, r.header.Targets, err = findHost(ctx, header.Targets, k.kind.HostKind(), hostName); err != nil {
		return r.finish(ctx, err)
	}
	r.result.Host = r.host.Name

	lock := lockID(k.kind, r.host, header.Name)
	if info.WorkflowExecution.ID == lock {
		return r.finish(ctx, body(ctx, r, req))
	}
	if hostName == "" && len(header.Targets) == 0 {
		// The child may run on a worker that knows other hosts.
		if input, err = withHost(input, r.host.Name); err != nil {
			return r.finish(ctx, err)
		}
	}
	child = lockedChild{
		id: lock, workflowType: info.WorkflowType.Name, host: r.host, input: input,
		summary: fmt.Sprintf("%s %s on %s", k.kind, header.Name, r.host.Name),
	}
	r.result, err = child.runResource(ctx, new(launcher), r.result)
	return r.result, outcome(err, r.result)
}

// adopt makes a fresh plan the run's result. It refuses a plan that has
// problems, or that loses data without consent. Asking for a destroy is consent to it.
func (r *run) adopt(ctx workflow.Context, plan fleet.Result) error {
	plan.Kind, plan.Name, plan.Host, plan.Status = r.result.Kind, r.result.Name, r.result.Host, fleet.Planned
	r.result = plan
	workflow.SetCurrentDetails(ctx, describePlan(plan))
	if problems := objections(plan, r.header.AllowDataLoss || plan.Action == fleet.Destroy); len(problems) > 0 {
		return problems
	}
	return nil
}

// describePlan is the Markdown that Temporal's UI shows as a run's current details.
func describePlan(plan fleet.Result) string {
	text := fmt.Sprintf("**%s** %s `%s` on `%s`\n\n", plan.Action, plan.Kind, plan.Name, plan.Host)
	for _, change := range plan.Changes {
		line := change.Field + ": " + cmp.Or(change.To, "none")
		if change.From != "" {
			line += " (was " + change.From + ")"
		}
		text += "- `" + strings.NewReplacer("`", "'", "\n", " ").Replace(line) + "`\n"
	}
	return shorten(text, maxMessage)
}

// undo notes how the undoing of a failure went.
func (r *run) undo(cause, undoErr error) error {
	if r.undone = undoErr == nil; r.undone {
		return cause
	}
	return errors.Join(cause, fmt.Errorf("undoing: %w", undoErr))
}

// remains notes what is left for the next run, if a step has failed.
func (r *run) remains(err error, format string, args ...any) error {
	if err != nil {
		r.result.Remains = append(r.result.Remains, fmt.Sprintf(format, args...))
	}
	return err
}

func (r *run) finish(ctx workflow.Context, err error) (fleet.Result, error) {
	if err == nil {
		r.result.Status = fleet.Done
		return r.result, nil
	}
	r.result.Status, r.result.Error = fleet.Failed, message(err)
	problems, refused := err.(fleet.Problems) //nolint:errorlint // problems that are wrapped or joined came after a change
	switch {
	case refused:
		r.result.Problems = problems
	case r.undone:
		r.result.Status = fleet.Undone
	case ctx.Err() != nil && r.result.Action == fleet.None:
		r.result.Status = fleet.Skipped
	}
	if ctx.Err() != nil && !refused {
		err = ctx.Err()
	}
	return r.result, outcome(err, r.result)
}

// runResource runs a resource's workflow as the child. The result says what
// became of plan, however the child ended. The error is one for outcome.
func (c *lockedChild) runResource(ctx workflow.Context, launches *launcher, plan fleet.Result) (fleet.Result, error) {
	var result fleet.Result
	err := c.run(ctx, launches, &result)
	if err == nil {
		return result, nil
	}
	if !detailsOf(err, &result) {
		result = plan
		result.Status, result.Error = fleet.Failed, message(plain(c.id, err))
	} else if result.Action == fleet.None && plan.Action != fleet.None {
		// The child ended before it had a plan of its own.
		plan.Status, plan.Error, plan.Problems = result.Status, result.Error, slices.Clone(result.Problems)
		result = plan
	}
	switch {
	case temporal.IsCanceledError(err) && ctx.Err() != nil:
		if !c.started {
			result.Status = fleet.Skipped
		}
		return result, ctx.Err()
	case isRefusal(err) && len(result.Problems) > 0:
		return result, result.Problems
	default:
		return result, errors.New(result.Error)
	}
}

// otherHost finds a host, other than the resource's own, that the request names.
func (r *run) otherHost(kind fleet.HostKind, name string) fleet.Target {
	if target, err := fleet.FindTarget(r.header.Targets, kind, name); err == nil {
		return target
	}
	return fleet.Target{Name: name, Kind: kind}
}

// uncancellable is for steps that must run even after a cancel.
func uncancellable(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return ctx
}

func answerProgress(ctx workflow.Context, now func() fleet.Progress) {
	// Registering fails only for a handler of the wrong shape.
	_ = workflow.SetQueryHandlerWithOptions(ctx, fleet.QueryProgress, func() (fleet.Progress, error) { return now(), nil },
		workflow.QueryHandlerOptions{Description: "What is planned, running and finished."})
}
