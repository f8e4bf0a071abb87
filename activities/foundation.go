package activities

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/foundation"
	"github.com/holdfast-vm/holdfast/internal/libvirt"
	"github.com/holdfast-vm/holdfast/internal/step"
	"github.com/holdfast-vm/holdfast/internal/vm"
)

// foundations is the steps of a host's networks and pools.
type foundations struct{ host *libvirt.Host }

// foundationSurvey is one look at a host.
type foundationSurvey struct {
	foundations
	step.FoundationQuery
	// tenants reads every domain, once, and only if a plan depends on them.
	tenants func() ([]foundation.Tenant, error)
}

func (f foundations) survey(ctx context.Context, query step.FoundationQuery) ([]step.FoundationPlan, error) {
	s := foundationSurvey{f, query, sync.OnceValues(func() ([]foundation.Tenant, error) { return f.readTenants(ctx, query) })}
	networks, err := s.planNetworks(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := s.planPools(ctx)
	return append(networks, pools...), err
}

// planEach plans the declared networks or pools, then the strays that pruning removes.
func planEach[Declared any](
	s foundationSurvey, kind fleet.Kind, declared map[string]Declared, found map[string]uuid.UUID,
	use func(name string) (foundation.Use, error), apply func(name string) (step.FoundationPlan, error),
) (plans []step.FoundationPlan, err error) {
	names := slices.Sorted(maps.Keys(declared))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if _, named := declared[name]; s.Prune && !named && found[name] == foundation.ID(s.Fleet, kind, name) {
			names = append(names, name)
		}
	}
	for i, name := range names {
		var p step.FoundationPlan
		switch {
		case !s.Destroy && i < len(declared):
			p, err = apply(name)
		case !s.Destroy && slices.Contains(s.Named[kind], name):
			p.Plan = fleet.Result{Kind: kind, Name: name, Action: fleet.None, Warnings: []string{foundation.Stays(kind, name, "a VM of the fleet names it")}}
		default:
			p.Plan, err = foundation.PlanRemoval(s.Fleet, kind, name, found[name], func() (foundation.Use, error) { return use(name) })
		}
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// readTenants reads every domain, and marks those that the query's run destroys.
func (f foundations) readTenants(ctx context.Context, query step.FoundationQuery) (tenants []foundation.Tenant, err error) {
	refs, err := f.host.DomainRefs(ctx)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		domain, err := f.host.Domain(ctx, ref.UUID)
		if err != nil {
			return nil, err
		}
		if domain == nil {
			continue
		}
		tenant := foundation.Tenant{Name: domain.Name, Config: domain.Config, Leaving: leaves(domain, query)}
		if domain.Active {
			runtime, err := f.host.Runtime(ctx, ref)
			if err != nil {
				return nil, err
			}
			tenant.Live = runtime.Live
		}
		tenants = append(tenants, tenant)
	}
	return tenants, nil
}

func leaves(domain *libvirt.Domain, query step.FoundationQuery) bool {
	mark, _ := vm.MarkOf(domain.Config) // a domain whose mark cannot be read stays
	if mark == nil || mark.Fleet != query.Fleet {
		return false
	}
	if slices.Contains(query.VMs, domain.Name) {
		return query.Destroy
	}
	return query.Prune
}

func (f foundations) list(ctx context.Context, owner string) (resources []fleet.Resource, err error) {
	networks, err := f.host.Networks(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := f.host.Pools(ctx)
	if err != nil {
		return nil, err
	}
	// A UUID confirms a fleet's name, but does not give it.
	candidates := []string{owner, fleet.DefaultName}
	for _, network := range networks {
		candidates = append(candidates, foundation.ClaimedOwner(network))
	}
	add := func(kind fleet.Kind, name string, id uuid.UUID, active bool, addresses ...string) {
		resource := fleet.Resource{Kind: kind, Name: name, UUID: id.String(), State: string(fleet.Stopped), Addresses: addresses}
		if active {
			resource.State = string(fleet.Running)
		}
		if i := slices.IndexFunc(candidates, func(candidate string) bool { return id == foundation.ID(candidate, kind, name) }); i >= 0 {
			resource.Fleet = candidates[i]
		}
		if foundation.Managed(id, kind, name) && (owner == "" || owner == resource.Fleet) {
			resources = append(resources, resource)
		}
	}
	slices.SortFunc(networks, func(a, b libvirt.Network) int { return cmp.Compare(a.Name, b.Name) })
	for _, network := range networks {
		var subnets []string
		for _, subnet := range network.Subnets() {
			subnets = append(subnets, subnet.Masked().String())
		}
		add(fleet.KindNetwork, network.Name, network.UUID, network.Active, subnets...)
	}
	slices.SortFunc(pools, func(a, b libvirt.Pool) int { return cmp.Compare(a.Name, b.Name) })
	for _, pool := range pools {
		add(fleet.KindPool, pool.Name, pool.UUID, pool.Active)
	}
	return resources, nil
}
