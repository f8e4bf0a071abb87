package workflows

import (
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

const (
	// maxReportBytes keeps a report well under Temporal's 2 MiB for a payload.
	maxReportBytes = 1536 << 10
	// maxCauses is how many causes a run's error names. The report has them all.
	maxCauses = 5
)

// conclude ends a fleet workflow with the reports of its hosts as one.
func conclude(ctx workflow.Context, parts []fleet.Report, err error) (fleet.Report, error) {
	report := fleet.Report{OK: err == nil, ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Resources: []fleet.Result{}}
	for _, part := range parts {
		report.Resources = append(report.Resources, part.Resources...)
		report.Problems = append(report.Problems, part.Problems...)
	}
	if err != nil {
		report.Error = message(err)
	}
	if len(parts) == 0 {
		report.Problems, _ = errors.AsType[fleet.Problems](err)
	}
	fit(report.Resources, maxReportBytes)
	return report, outcome(err, report)
}

// refusal returns the distinct problems in the reports, or nil.
func refusal(parts ...fleet.Report) error {
	var problems fleet.Problems
	seen := map[fleet.Problem]bool{}
	add := func(found fleet.Problems) {
		for _, problem := range found {
			if !seen[problem] {
				seen[problem], problems = true, append(problems, problem)
			}
		}
	}
	for _, part := range parts {
		add(part.Problems)
		for _, result := range part.Resources {
			add(result.Problems)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return problems
}

// failure names the hosts and resources that failed, or is nil.
func failure(parts ...fleet.Report) error {
	var causes []string
	for _, part := range parts {
		if part.Error != "" {
			causes = append(causes, part.Error)
			continue
		}
		if len(part.Problems) > 0 {
			causes = append(causes, part.Problems.Error())
		}
		for _, result := range part.Resources {
			if result.Status == fleet.Failed || result.Status == fleet.Undone {
				causes = append(causes, fmt.Sprintf("%s %s: %s", result.Kind, result.Name, shorten(result.Error, maxMessage/maxCauses)))
			}
		}
	}
	if len(causes) == 0 {
		return nil
	}
	if more := len(causes) - maxCauses; more > 0 {
		causes = append(causes[:maxCauses], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(causes, "\n"))
}

// fit drops detail from results until they take at most limit bytes: the
// least useful kind first, and from the last result backwards.
func fit(results []fleet.Result, limit int) {
	const brief = 100
	excess := sizeOf(results) - limit
	for _, shed := range []func(*fleet.Result){
		func(r *fleet.Result) { r.Console = fleet.Secret{} },
		func(r *fleet.Result) { r.Warnings = nil },
		func(r *fleet.Result) { r.Changes = nil },
		func(r *fleet.Result) { r.Problems, r.Remains, r.Error = nil, nil, shorten(r.Error, brief) },
		func(r *fleet.Result) { r.Addresses, r.UUID, r.MinionFingerprint, r.Error = nil, "", "", "" },
	} {
		for i := len(results) - 1; i >= 0 && excess > 0; i-- {
			excess -= sizeOf(results[i])
			shed(&results[i])
			excess += sizeOf(results[i])
		}
	}
}

func progressOf(ctx workflow.Context, parts ...fleet.Report) fleet.Progress {
	progress := fleet.Progress{ID: workflow.GetInfo(ctx).WorkflowExecution.ID, Resources: []fleet.ResourceProgress{}}
	var results []fleet.Result
	for _, part := range parts {
		results = append(results, part.Resources...)
	}
	fit(results, maxReportBytes)
	for _, result := range results {
		progress.Resources = append(progress.Resources, fleet.ResourceProgress{Result: result})
	}
	return progress
}
