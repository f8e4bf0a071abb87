// Package workflows says what holdfast does, in which order, and how it is undone.
package workflows

import (
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

func kindOf(host fleet.HostKind) hostKind {
	switch host {
	case fleet.SmartOS:
		return smartOSKind()
	case fleet.Salt:
		return saltKind()
	default:
		return libvirtKind()
	}
}

// Register adds every workflow to a worker of fleet.TaskQueue, or to a replayer.
func Register(registry worker.WorkflowRegistry) { hostKinds(kindOf).register(registry) }

// hostKinds is how the fleet workflows find the code for each kind of host.
type hostKinds func(fleet.HostKind) hostKind

func (k hostKinds) register(registry worker.WorkflowRegistry) {
	add := func(name string, run any) {
		registry.RegisterWorkflowWithOptions(run, workflow.RegisterOptions{Name: name})
	}
	add(fleet.PlanFleet, k.planFleet)
	add(fleet.ApplyFleet, applyFleet)
	add(fleet.DestroyFleet, destroyFleet)
	add(fleet.ListFleet, k.listFleet)
	add(convergeHostType, k.convergeHost)
	for _, kind := range []fleet.HostKind{fleet.Libvirt, fleet.SmartOS, fleet.Salt} {
		k(kind).register(add)
	}
}
