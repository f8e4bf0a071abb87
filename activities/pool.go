package activities

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/foundation"
	"github.com/holdfast-vm/holdfast/internal/libvirt"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func registerPools(q queues, host *libvirt.Host) {
	f := foundations{host}
	serveChange(q, step.DefinePool, f.definePool)
	serveChange(q, step.StartPool, f.startPool)
	serve(q, step.RemovePool, f.removePool)
}

func (s foundationSurvey) planPools(ctx context.Context) ([]step.FoundationPlan, error) {
	if len(s.Pools) == 0 && !s.Prune {
		return nil, nil
	}
	all, err := s.host.Pools(ctx)
	if err != nil {
		return nil, err
	}
	named, ids := map[string]libvirt.Pool{}, map[string]uuid.UUID{}
	for _, pool := range all {
		named[pool.Name], ids[pool.Name] = pool, pool.UUID
	}
	use := func(name string) (use foundation.Use, err error) {
		tenants, err := s.tenants()
		if err != nil {
			return use, err
		}
		// The volumes may be those of VMs that go first. RemovePool looks again.
		use = foundation.PoolUse(named[name], tenants)
		if named[name].Active && !slices.ContainsFunc(tenants, func(t foundation.Tenant) bool { return t.Leaving }) {
			use.Volumes, err = s.volumesIn(ctx, name)
		}
		return use, err
	}
	return planEach(s, fleet.KindPool, s.Pools, ids, use, func(name string) (step.FoundationPlan, error) {
		var found *foundation.FoundPool
		if pool, exists := named[name]; exists {
			setup, err := s.host.PoolSetup(ctx, pool)
			if err != nil {
				return step.FoundationPlan{}, err
			}
			found = &foundation.FoundPool{Pool: pool, PoolSetup: setup}
		}
		want := step.DeclaredPool{Foundation: step.Foundation{Fleet: s.Fleet, Name: name}, Pool: s.Pools[name]}
		return foundation.PlanPool(want, found, all, func() (foundation.Use, error) { return use(name) })
	})
}

// volumesIn finds none in a pool whose directory is gone, which libvirt stops when it looks.
func (f foundations) volumesIn(ctx context.Context, name string) ([]string, error) {
	failure := f.host.RefreshPool(ctx, name)
	if failure == nil {
		return f.host.Volumes(ctx, name)
	}
	if pool, err := f.host.Pool(ctx, name); err == nil && (pool == nil || !pool.Active) {
		return nil, nil
	}
	return nil, failure
}

// ownPool returns the fleet's pool of that name, or nil.
func (f foundations) ownPool(ctx context.Context, ref step.Foundation) (*libvirt.Pool, error) {
	pool, err := f.host.Pool(ctx, ref.Name)
	if pool == nil || pool.UUID != foundation.ID(ref.Fleet, fleet.KindPool, ref.Name) {
		return nil, err
	}
	return pool, nil
}

// vacate undefines a pool, or says what uses it.
func (f foundations) vacate(ctx context.Context, pool libvirt.Pool, undo bool) (reason string, err error) {
	tenants, err := f.readTenants(ctx, step.FoundationQuery{})
	if err != nil {
		return "", err
	}
	use := foundation.PoolUse(pool, tenants)
	if use.Reason() == "" && !undo {
		if !pool.Active {
			// One that cannot start shows libvirt nothing to lose sight of.
			if err := f.host.OpenPool(ctx, pool); err != nil && fault.Of(err).Class.Passing() {
				return "", err
			}
		}
		if use.Volumes, err = f.volumesIn(ctx, pool.Name); err != nil {
			return "", err
		}
	}
	if reason := use.Reason(); reason != "" {
		return reason, nil
	}
	now, err := f.host.Pool(ctx, pool.Name)
	if now == nil || now.UUID != pool.UUID {
		return "", err
	}
	return "", f.host.UndefinePool(ctx, *now)
}

// definePool leaves it to libvirt to refuse a name that has another UUID.
func (f foundations) definePool(ctx context.Context, want step.DeclaredPool) error {
	definition := foundation.PoolDefinition(want)
	pool, err := f.ownPool(ctx, want.Foundation)
	if err != nil {
		return err
	}
	if pool != nil && foundation.Place(*pool) != foundation.Place(definition) {
		reason, err := f.vacate(ctx, *pool, want.Undo)
		if err != nil {
			return err
		}
		if reason != "" {
			return fault.Conflict.Errorf("the pool %s cannot move: %s", want.Name, reason)
		}
	}
	return f.host.DefinePool(ctx, definition)
}

func (f foundations) startPool(ctx context.Context, ref step.Foundation) error {
	pool, err := f.ownPool(ctx, ref)
	if err != nil {
		return err
	}
	if pool == nil {
		return fault.Conflict.Errorf("the pool %s is gone", ref.Name)
	}
	if err := f.host.StartPool(ctx, *pool); err != nil || pool.Type != "zfs" {
		return err
	}
	// libvirt starts a ZFS pool whatever `zpool get` answers.
	if pool, err = f.ownPool(ctx, ref); pool != nil && pool.Capacity == 0 {
		return fault.Failed.Errorf("the host has no zpool for the dataset %s", pool.Source).WithHint("Create the dataset, then apply again.")
	}
	return err
}

func (f foundations) removePool(ctx context.Context, removal step.PoolRemoval) (stays string, err error) {
	pool, err := f.ownPool(ctx, removal.Foundation)
	if pool == nil {
		return "", err
	}
	reason, err := f.vacate(ctx, *pool, removal.Undo)
	if reason == "" {
		return "", err
	}
	return foundation.Stays(fleet.KindPool, pool.Name, reason), nil
}
