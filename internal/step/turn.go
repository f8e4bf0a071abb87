package step

import (
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
)

// Steps that belong to no host. They are served on fleet.TaskQueue.
var (
	// ListHosts is a local activity that returns the hosts that the worker knows.
	ListHosts = Step[None, []fleet.Target]{Name: "ListHosts", Timeout: 10 * time.Second}
	// AwaitTurn takes a workflow id, and returns once no workflow runs under it.
	AwaitTurn = Step[string, None]{Name: fleet.StepAwaitTurn, Timeout: 24 * time.Hour}
)
