package workflows

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

// acceptMinionKey waits for the minion's key on the master, and accepts it only if it has the fingerprint.
func acceptMinionKey(ctx workflow.Context, master fleet.Target, minion, fingerprint string, patience fleet.Duration) error {
	return errors.New("not built yet")
}

// deleteMinionKey removes the minion's key from the master, only if it has the fingerprint.
func deleteMinionKey(ctx workflow.Context, master fleet.Target, minion, fingerprint string) error {
	return errors.New("not built yet")
}
