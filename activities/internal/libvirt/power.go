package libvirt

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/driver/libvirt"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/plan/vm"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// pressEvery repeats the power button on every so many tries, since a guest that is still booting misses it.
const pressEvery = 8

// lockPatience lets a QEMU that is ending release a disk. One that holds it longer belongs to another guest.
const lockPatience = 15 * time.Second

func (h *Steps) startDomain(ctx context.Context, in step.Boot) error {
	c, err := h.holdClaim(ctx, in.Claim)
	if err != nil {
		return err
	}
	if c.mark.Stage != vm.Complete {
		return fault.Conflict.Errorf("the host has lost the definition of %s", in.Name)
	}
	if !c.Active {
		if err := h.recordBoot(ctx, c, in.Wait); err != nil {
			return err
		}
	}
	switch err := h.host.Start(ctx, c.DomainRef); {
	case libvirt.IsLocked(err):
		return fault.Busy.Errorf("starting the guest: %w", err).WithPatience(lockPatience).
			WithHint("Stop the domain or program that has this disk open. `fuser -v` on the file shows which it is.")
	case err != nil:
		return fault.Of(err).Class.Errorf("starting the guest: %w", err).WithHint(cmp.Or(fault.Of(err).Hint, packageHint(err)))
	}
	return nil
}

// packageHint names what a host lacks, where libvirt finds that out only at a start.
func packageHint(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "satisfying virtiofsd"):
		return "Install virtiofsd on the host."
	case strings.Contains(text, "Unable to find") && strings.Contains(text, "swtpm"):
		return "Install swtpm and swtpm-tools on the host."
	case strings.Contains(text, "Unable to find") && strings.Contains(text, "firmware"):
		return "Install ovmf on the host, which some systems call edk2-ovmf. Secure Boot needs a build with enrolled keys."
	default:
		return ""
	}
}

// recordBoot notes the wait that a guest owes from now on, and the leases that cannot pass for this boot's.
func (h *Steps) recordBoot(ctx context.Context, c *claimed, wait fleet.Wait) error {
	stale, err := h.newNetworks(ctx).leasesOf(c.mark.NICs)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		// A guest that resumes from saved memory still has its address, and asks for none.
		runtime, err := h.host.Runtime(ctx, c.DomainRef)
		if err != nil {
			return err
		}
		if runtime.Saved {
			stale = c.mark.StaleLeases
		}
	}
	return h.amend(ctx, c, func(mark *vm.Mark) {
		mark.OwedWait, mark.StaleLeases, mark.CarriedLeases = cmp.Or(wait, mark.OwedWait), stale, nil
	})
}

func (h *Steps) stopDomain(ctx context.Context, in step.Shutdown) error {
	c, err := h.holdClaim(ctx, in.Claim)
	if err != nil || !c.Active {
		return err
	}
	if activity.GetInfo(ctx).Attempt%pressEvery == 1 {
		runtime, err := h.host.Runtime(ctx, c.DomainRef)
		if err == nil && runtime.Crashed {
			return h.host.CutPower(ctx, c.DomainRef)
		}
		if err == nil && runtime.Paused {
			// A paused guest cannot hear the button.
			err = h.host.Start(ctx, c.DomainRef)
		}
		if err == nil {
			err = h.host.AskToStop(ctx, c.DomainRef)
		}
		if err != nil {
			return err
		}
	}
	return fault.NotReady.Errorf("waiting for %s to shut down", in.Name).WithPatience(time.Duration(in.Patience))
}

func (h *Steps) cutPower(ctx context.Context, claim step.Claim) error {
	c, err := h.holdClaim(ctx, claim)
	if err != nil {
		return err
	}
	return h.host.CutPower(ctx, c.DomainRef)
}
