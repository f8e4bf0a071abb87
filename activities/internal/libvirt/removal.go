package libvirt

import (
	"context"
	"slices"

	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/plan/vm"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func (h *Steps) condemnDomain(ctx context.Context, in step.DomainRemoval) (resources step.DomainResources, err error) {
	c, err := h.lookUpClaim(ctx, in.Claim)
	if c == nil {
		return resources, err
	}
	switch complete := c.mark.Stage == vm.Complete; {
	case complete && in.IfUnfinished:
		return resources, fault.Conflict.Errorf("another run has just finished %s", in.Name).WithHint("Apply again.")
	case complete && in.IfOff && c.Active:
		return resources, fault.Conflict.Errorf("%s has started, so it is kept", in.Name)
	}
	if err := h.keepDefined(ctx, c); err != nil {
		return resources, err
	}
	if err := h.amend(ctx, c, func(mark *vm.Mark) { mark.Stage = vm.Condemned }); err != nil {
		return resources, err
	}
	if c.mark.Merge != nil {
		if err := h.host.CutPower(ctx, vm.MergerOf(in.Claim)); err != nil {
			return resources, err
		}
	}
	for _, volume := range c.mark.Volumes {
		resources.Volumes = append(resources.Volumes, volume.Volume)
	}
	resources.Minion, resources.WasRunning = c.mark.Minion(), c.Active
	if c.Active {
		err = h.host.CutPower(ctx, c.DomainRef)
	}
	return resources, err
}

// keepDefined defines a domain again that someone undefined while it ran. Otherwise its mark would vanish with its power.
func (h *Steps) keepDefined(ctx context.Context, c *claimed) error {
	if !c.Active {
		return nil
	}
	if runtime, err := h.host.Runtime(ctx, c.DomainRef); err != nil || !runtime.Transient {
		return err
	}
	return h.host.Define(ctx, c.Config)
}

func (h *Steps) reprieveDomain(ctx context.Context, in step.Reprieve) (bool, error) {
	c, err := h.lookUpClaim(ctx, in.Claim)
	if c == nil {
		return false, err
	}
	for _, volume := range c.mark.Volumes {
		if !c.mark.InUse(volume) {
			continue
		}
		if size, err := h.host.VolumeSize(ctx, refOf(volume.Volume)); size == nil {
			return false, err
		}
	}
	if err := h.amend(ctx, c, func(mark *vm.Mark) { mark.Stage = vm.Complete }); err != nil || !in.Start {
		return err == nil, err
	}
	return true, h.startDomain(ctx, step.Boot{Claim: in.Claim})
}

func (h *Steps) undefineDomain(ctx context.Context, claim step.Claim) error {
	c, err := h.lookUpClaim(ctx, claim)
	if c == nil {
		return err
	}
	if err := h.unreserve(ctx, c.mark.Reservations); err != nil {
		return err
	}
	if c.Active {
		if err := h.host.CutPower(ctx, c.DomainRef); err != nil {
			return err
		}
	}
	if err := h.deleteReturned(ctx, c.mark); err != nil {
		return err
	}
	if err := h.dropFormerState(ctx, c); err != nil {
		return err
	}
	if c.mark.NVRAM && !vm.IsUEFI(c.Config) {
		// libvirt removes the variables only of a domain that has UEFI now. A host that no longer offers it keeps the file.
		vm.SetUEFI(c.Config, true)
		if err := h.host.Define(ctx, c.Config); fault.Of(err).Class.Passing() {
			return err
		}
	}
	return h.host.Undefine(ctx, c.DomainRef)
}

func (h *Steps) retireVolumes(ctx context.Context, claim step.Claim) (unused []step.Volume, err error) {
	c, err := h.lookUpClaim(ctx, claim)
	if c == nil {
		return nil, err
	}
	runtime, err := h.host.Runtime(ctx, c.DomainRef)
	if err != nil {
		return nil, err
	}
	used := slices.Concat(vm.PathsOf(c.Config), vm.PathsOf(runtime.Live))
	err = h.amend(ctx, c, func(mark *vm.Mark) {
		mark.RetireLayers()
		for i, volume := range mark.Volumes {
			if !mark.InUse(volume) && !mark.Keeps(volume.Name) && !slices.Contains(used, volume.Path) {
				mark.Volumes[i].Use, unused = vm.Retired, append(unused, volume.Volume)
			}
		}
	})
	return unused, err
}

func (h *Steps) forgetVolumes(ctx context.Context, deleted step.Order) error {
	c, err := h.lookUpClaim(ctx, deleted.Claim)
	if c == nil {
		return err
	}
	return h.forgetDeleted(ctx, c, deleted.Volumes)
}

// forgetDeleted takes volumes out of the mark once a power cut cannot bring them back.
func (h *Steps) forgetDeleted(ctx context.Context, c *claimed, deleted []step.Volume) error {
	if err := h.flushDeletions(ctx, c.mark, deleted); err != nil {
		return err
	}
	return h.amend(ctx, c, func(mark *vm.Mark) {
		mark.Volumes = slices.DeleteFunc(mark.Volumes, func(recorded vm.Volume) bool {
			return slices.ContainsFunc(deleted, func(v step.Volume) bool { return v.Name == recorded.Name })
		})
	})
}
