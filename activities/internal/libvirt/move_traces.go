package libvirt

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/plan/vm"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func (h *Hypervisor) dropForwarding(ctx context.Context, in step.VMNames) error {
	for _, name := range in.Names {
		if err := h.host.DropForwarding(ctx, in.Fleet, name); err != nil {
			return err
		}
	}
	return nil
}

func (h *Hypervisor) dropTrials(ctx context.Context, owners []string) error {
	for _, owner := range owners {
		id, err := uuid.Parse(owner)
		if err != nil {
			return fault.Invalid.Errorf("%q is not a UUID", owner)
		}
		if err := h.host.DropTrial(ctx, vm.TrialOf(id)); err != nil {
			return err
		}
	}
	return nil
}

func (h *Hypervisor) forgetHome(ctx context.Context, in step.OwnedName) error {
	domain, err := h.host.DomainNamed(ctx, in.Name)
	if domain == nil {
		return err
	}
	found := vm.Recognize(domain)
	if !found.IsComplete(in.Fleet) || found.Mark.Move != nil {
		return nil
	}
	return h.amend(ctx, &claimed{domain, found.Mark}, func(mark *vm.Mark) { mark.Home = "" })
}

// refuseMoved returns the plan for a VM that is on its way to another host, or that has gone there. It is nil for any other.
func (s *survey) refuseMoved(request fleet.VMRequest, found *vm.Found) (*step.VMPlan, error) {
	refusal := func(problem fleet.Problem) *step.VMPlan {
		return &step.VMPlan{Isolated: true, Plan: fleet.Result{Kind: fleet.KindVM, Name: request.Name, Action: fleet.None, Problems: fleet.Problems{problem}}}
	}
	if found.OwnedBy(request.Fleet) && found.Mark.Move != nil {
		return refusal(found.Mark.Move.Problem(request.Name)), nil
	}
	if found != nil {
		return nil, nil
	}
	notes, err := s.forwardings()
	for _, note := range notes {
		// A fleet's run that has looked everywhere knows better than the note.
		if note.Fleet == request.Fleet && note.Name == request.Name && !slices.Contains(s.staleForwarding, note.Name) {
			return refusal(fleet.Problem{
				Message: fmt.Sprintf("%s was moved from this host to %s", note.Name, note.To),
				Hint:    fmt.Sprintf("Name that host too. If the VM is gone for good, run `virsh secret-undefine %s` here.", note.UUID()),
			}), nil
		}
	}
	return nil, err
}
