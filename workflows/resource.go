package workflows

import (
	"encoding/json"
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

// run is the work on one resource, under its lock.
type run struct {
	// header has its fleet name filled in.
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

type request interface{ Validate() fleet.Problems }

// run decodes and checks the input, finds its host, takes the resource's lock
// and calls body. It turns body's error into the result's status and error: a
// fleet.Problems is a refusal, with nothing changed.
func (k resourceKind[R]) run(ctx workflow.Context, input json.RawMessage, body func(workflow.Context, *run, R) error) (fleet.Result, error) {
	return fleet.Result{}, errors.New("not built yet")
}

// adopt makes a fresh plan the run's result. It refuses a plan that has
// problems, or that loses data without consent.
func (r *run) adopt(plan fleet.Result) error {
	return errors.New("not built yet")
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
