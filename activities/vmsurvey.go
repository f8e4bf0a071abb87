package activities

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/libvirt"
	"github.com/holdfast-vm/holdfast/internal/step"
	"github.com/holdfast-vm/holdfast/internal/vm"
)

const (
	// readers is how many domains are read at once.
	readers = 6
	// maxDetailed is how many new VMs of a survey are described in full, which keeps it inside a payload.
	maxDetailed = 500
)

// each calls do with every index below n, a few at a time.
func each(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(readers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (h *libvirtHost) surveyVMs(ctx context.Context, in step.VMSurvey) ([]step.SurveyedVM, error) {
	var members []fleet.VMRequest
	var surveyed []step.SurveyedVM
	for _, entry := range slices.Sorted(maps.Keys(in.Spec.VMs)) {
		for _, member := range in.Spec.Members(entry) {
			members, surveyed = append(members, member), append(surveyed, step.SurveyedVM{Entry: entry, MaxUnavailable: member.MaxUnavailable})
		}
	}
	look, err := h.newLook(ctx, in.Spec)
	if err != nil {
		return nil, err
	}
	var strays []step.SurveyedVM
	if in.Prune {
		if strays, err = look.strays(ctx, in.Spec.Fleet, members); err != nil {
			return nil, err
		}
	}
	err = each(len(members), func(i int) error {
		plan, err := look.plan(ctx, step.VMQuery{VM: members[i], Destroy: in.Destroy})
		if surveyed[i].Plan = plan.Plan; i >= maxDetailed && plan.Plan.Action == fleet.Create {
			surveyed[i].Plan.Changes, surveyed[i].Plan.Warnings = nil, nil
		}
		return err
	})
	return append(inRollingOrder(surveyed), strays...), err
}

// strays plans the removal of the fleet's VMs that are not declared.
func (l *look) strays(ctx context.Context, fleetName string, declared []fleet.VMRequest) (strays []step.SurveyedVM, err error) {
	named := map[string]bool{}
	for _, member := range declared {
		named[member.Name] = true
	}
	owned, err := l.owned(ctx, fleetName, named)
	for _, found := range owned {
		strays = append(strays, step.SurveyedVM{Plan: vm.PlanRemoval(fleetName, found.Name, found).Plan})
		l.site.Leaving = append(l.site.Leaving, found.Mark.Reservations...)
	}
	return strays, err
}

// inRollingOrder leaves MaxUnavailable only on the VMs of an entry that restarts.
// Those that are down already come first, since they count as unavailable too.
func inRollingOrder(surveyed []step.SurveyedVM) (ordered []step.SurveyedVM) {
	isDown := func(s step.SurveyedVM) bool {
		return slices.ContainsFunc(s.Plan.Changes, func(c fleet.Change) bool { return c.Field == "state" && c.To == string(fleet.Running) })
	}
	rolls := map[string]bool{}
	for _, s := range surveyed {
		rolls[s.Entry] = rolls[s.Entry] || s.Plan.Restart
	}
	var rest []step.SurveyedVM
	for _, s := range surveyed {
		if rolls[s.Entry] && isDown(s) {
			ordered = append(ordered, s)
			continue
		}
		if !s.Plan.Restart {
			s.MaxUnavailable = 0
		}
		rest = append(rest, s)
	}
	return append(ordered, rest...)
}

func (h *libvirtHost) listVMs(ctx context.Context, fleetName string) ([]fleet.Resource, error) {
	look, err := h.newLook(ctx, fleet.Spec{})
	if err != nil {
		return nil, err
	}
	owned, err := look.owned(ctx, fleetName, nil)
	if err != nil {
		return nil, err
	}
	resources := make([]fleet.Resource, len(owned))
	return resources, each(len(owned), func(i int) (err error) {
		resources[i] = owned[i].Resource()
		resources[i].Addresses, err = look.addresses(ctx, owned[i], nil)
		return err
	})
}

// owned reads the VMs of a fleet, or of all fleets, but for those to skip.
func (l *look) owned(ctx context.Context, fleetName string, skip map[string]bool) ([]*vm.Found, error) {
	refs, err := l.host.DomainRefs(ctx)
	if err != nil {
		return nil, err
	}
	refs = slices.DeleteFunc(refs, func(ref libvirt.DomainRef) bool { return skip[ref.Name] })
	slices.SortFunc(refs, func(a, b libvirt.DomainRef) int { return inCountOrder(a.Name, b.Name) })
	owned := make([]*vm.Found, len(refs))
	err = each(len(refs), func(i int) (err error) {
		owned[i], err = l.read(ctx, refs[i].Name)
		return err
	})
	return slices.DeleteFunc(owned, func(found *vm.Found) bool {
		return found == nil || found.Mark == nil || fleetName != "" && found.Mark.Fleet != fleetName
	}), err
}

// inCountOrder puts web-2 before web-10.
func inCountOrder(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
