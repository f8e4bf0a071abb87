package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

// survey asks what one host needs.
type survey struct {
	host fleet.Target
	// spec holds only the entries on this host, with the fleet's name filled in.
	spec fleet.Spec
	// destroy plans the removal of spec's resources in place of their creation.
	destroy bool
	// prune also plans the removal of what the fleet owns here and spec does not name.
	prune bool
}

// job is the plan for one resource.
type job struct {
	// Plan has kind, name, action, changes, restart, data loss, warnings and
	// problems, whose paths start at the entry. A resource with nothing to do
	// also has its addresses and other facts, since no workflow runs for it.
	Plan fleet.Result `json:"plan"`
	// Entry is the key in the fleet file. It is empty for a pruned resource.
	Entry string `json:"entry,omitempty"`
	// MaxUnavailable, when set, bounds how many jobs of the entry that have it
	// run at once. The first of them that fails halts the rest.
	MaxUnavailable int `json:"max_unavailable,omitempty"`
}

// hostKind is how the fleet workflows deal with one kind of host.
type hostKind struct {
	// survey reads the host, starting with a firstCall, and changes nothing.
	survey func(workflow.Context, survey) ([]job, error)
	// child returns the workflow type and input that carry out a job.
	child func(spec fleet.Spec, j job, header fleet.Header) (workflowType string, input request)
	// list returns what holdfast owns on the host: for spec's fleet, or for all when it names none.
	list func(workflow.Context, fleet.Target, fleet.Spec) ([]fleet.Resource, error)
	// register adds the kind's own workflows.
	register func(add func(name string, workflow any))
}
