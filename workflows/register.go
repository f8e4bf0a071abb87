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
func Register(registry worker.WorkflowRegistry) {
	add := func(name string, run any) {
		registry.RegisterWorkflowWithOptions(run, workflow.RegisterOptions{Name: name})
	}
	for _, kind := range []fleet.HostKind{fleet.Libvirt, fleet.SmartOS, fleet.Salt} {
		kindOf(kind).register(add)
	}
}
