package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
)

// planFleet reads every host at once. It takes no lock and changes nothing.
func (k hostKinds) planFleet(ctx workflow.Context, input json.RawMessage) (fleet.Report, error) {
	var parts []fleet.Report
	answerProgress(ctx, func() fleet.Progress { return progressOf(ctx, parts...) })
	shares, err := readRequest(ctx, input, fleet.PlanFleet)
	if err != nil {
		return conclude(ctx, nil, err)
	}
	parts = make([]fleet.Report, len(shares))
	inParallel(ctx, shares, func(ctx workflow.Context, i int) {
		var jobs []job
		jobs, parts[i] = k.plan(ctx, shares[i], true)
		for _, j := range jobs {
			parts[i].Resources = append(parts[i].Resources, j.Plan)
		}
	})
	return conclude(ctx, parts, cmp.Or(ctx.Err(), refusal(parts...), failure(parts...)))
}

// listFleet returns what holdfast owns on each host that answers.
func (k hostKinds) listFleet(ctx workflow.Context, input json.RawMessage) (fleet.Inventory, error) {
	inventory := fleet.Inventory{Resources: []fleet.Resource{}}
	shares, err := readRequest(ctx, input, fleet.ListFleet)
	if err != nil {
		return inventory, outcome(err, inventory)
	}
	found, errs := make([][]fleet.Resource, len(shares)), make([]error, len(shares))
	inParallel(ctx, shares, func(ctx workflow.Context, i int) {
		found[i], errs[i] = k(shares[i].Host.Kind).list(ctx, shares[i].Host, shares[i].Request.Spec)
	})
	for i, s := range shares {
		for _, resource := range found[i] {
			resource.Host = s.Host.Name
			inventory.Resources = append(inventory.Resources, resource)
		}
		if errs[i] != nil {
			inventory.Errors = append(inventory.Errors, s.Host.Name+": "+message(errs[i]))
		}
	}
	return inventory, outcome(ctx.Err(), inventory)
}

// readRequest checks the input of a fleet workflow, and splits it by host.
func readRequest(ctx workflow.Context, input json.RawMessage, workflowType string) ([]share, error) {
	request, err := decode[fleet.Request](input)
	if err != nil {
		return nil, err
	}
	if workflowType == fleet.ListFleet {
		return split(ctx, request, true)
	}
	request.Fleet = cmp.Or(request.Fleet, fleet.DefaultName)
	if workflowType == fleet.DestroyFleet {
		request.Destroy, request.AllowDataLoss = true, true
	}
	switch {
	case request.Destroy && workflowType == fleet.ApplyFleet:
		return nil, fleet.Problems{{Path: "destroy", Message: "ApplyFleet does not destroy", Hint: "Start DestroyFleet."}}
	case len(request.Names) > 0 && !request.Destroy:
		return nil, fleet.Problems{{Path: "names", Message: "only a destroy can be limited to names"}}
	case len(request.Names) > 0 && request.Prune:
		return nil, fleet.Problems{{Path: "names", Message: "a destroy that is limited to names cannot prune"}}
	case request.Prune && !request.AllowDataLoss && workflowType == fleet.ApplyFleet:
		return nil, fleet.Problems{{Message: "pruning destroys resources and their data", Hint: consentHint}}
	}
	return split(ctx, request, request.Prune)
}

// plan surveys a host. A job that cannot go ahead has failed already. The
// report has no resources, only what is wrong with the host as a whole.
func (k hostKinds) plan(ctx workflow.Context, s share, allowDataLoss bool) ([]job, fleet.Report) {
	request := s.Request
	jobs, err := k(s.Host.Kind).survey(ctx, survey{host: s.Host, spec: request.Spec, destroy: request.Destroy, prune: request.Prune})
	if err != nil {
		return unplanned(ctx, s, err)
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool { return !picks(request.Names, j.Entry, j.Plan.Name) })
	for i := range jobs {
		plan := &jobs[i].Plan
		plan.Host, plan.Status = s.Host.Name, fleet.Planned
		if problems := objections(*plan, allowDataLoss); len(problems) > 0 {
			plan.Problems = problems.Under(entryPath(plan.Kind, cmp.Or(jobs[i].Entry, plan.Name)))
			plan.Status, plan.Error = fleet.Failed, message(plan.Problems)
		}
	}
	return jobs, fleet.Report{}
}

// unplanned accounts for the resources of a host that was not read.
func unplanned(ctx workflow.Context, s share, err error) (jobs []job, report fleet.Report) {
	result := fleet.Result{Host: s.Host.Name, Action: fleet.None, Status: fleet.Skipped}
	problems, refused := errors.AsType[fleet.Problems](err)
	switch {
	case ctx.Err() != nil:
	case refused:
		report.Problems = problems
	case fault.Is(err, fault.Invalid):
		report.Problems = fleet.Problems{{Path: "hosts." + s.Host.Name, Message: message(err)}}
	default:
		result.Status, result.Error = fleet.Failed, message(err)
		report.Error = fmt.Sprintf("host %s: %s", s.Host.Name, result.Error)
	}
	for _, e := range entriesOf(s.Request.Spec) {
		for _, name := range e.chosen(s.Request.Names) {
			result.Kind, result.Name = e.kind, name
			jobs = append(jobs, job{Plan: result, Entry: e.name})
		}
	}
	return jobs, report
}
