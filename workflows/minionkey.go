package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// acceptMinionKey waits for the minion's key on the master, and accepts it only if it has the fingerprint.
func acceptMinionKey(ctx workflow.Context, master fleet.Target, minion, fingerprint string, patience fleet.Duration) error {
	if err := loginToSalt(ctx, master); err != nil {
		return err
	}
	key := step.MinionKey{Minion: minion, Fingerprint: fingerprint, Patience: time.Duration(patience)}
	_, err := call(ctx, master, step.AcceptMinionKey, minion, key)
	return err
}

// deleteMinionKey removes the minion's key from the master, only if it has the fingerprint.
func deleteMinionKey(ctx workflow.Context, master fleet.Target, minion, fingerprint string) error {
	if err := loginToSalt(ctx, master); err != nil {
		return err
	}
	_, err := call(ctx, master, step.DeleteMinionKey, minion, step.MinionKey{Minion: minion, Fingerprint: fingerprint})
	return err
}
