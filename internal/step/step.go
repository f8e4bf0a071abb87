// Package step is the contract between workflows and activities: each
// activity's name, input and output. It lets workflows link no driver.
//
// These payloads are stored in histories. Add fields; never rename or retype one.
package step

import (
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
)

// Step describes an activity that takes In and returns Out.
type Step[In, Out any] struct {
	// Name is the activity type, as Temporal's UI shows it.
	Name string
	// Timeout bounds one attempt. Default DefaultTimeout.
	Timeout time.Duration
	// Transfer puts the step on the host's queue for long transfers, where it
	// cannot starve an undo.
	Transfer bool
	// Once keeps Temporal from repeating an attempt that was cut off or timed
	// out, since that attempt may still be at work. The workflow sees
	// fault.Interrupted and decides.
	Once bool
}

// None is the input or output of a step that has none.
type None struct{}

// DefaultTimeout bounds one attempt of a step that states no timeout.
const DefaultTimeout = 10 * time.Minute

// HeartbeatTimeout is how long a silent attempt is believed to be alive.
const HeartbeatTimeout = 15 * time.Second

// Queue is the task queue of a host's steps.
func Queue(host fleet.Target) string {
	return fleet.TaskQueue + "/" + string(host.Kind) + "/" + host.Key()
}

// TransferQueue is the task queue of a libvirt host's long transfers.
func TransferQueue(host fleet.Target) string { return Queue(host) + "/transfers" }
