package activities

import (
	"context"

	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/foundation"
	"github.com/holdfast-vm/holdfast/internal/libvirt"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// registerNetworks also registers the steps that read networks and pools together.
func registerNetworks(q queues, host *libvirt.Host) {
	f := foundations{host}
	serve(q, step.SurveyFoundations, f.survey)
	serve(q, step.ListFoundations, f.list)
	serveChange(q, step.StopNetwork, f.stopNetwork)
	serveChange(q, step.DefineNetwork, f.defineNetwork)
	serveChange(q, step.RestoreNetwork, f.restoreNetwork)
	serveChange(q, step.StartNetwork, f.startNetwork)
	serve(q, step.RemoveNetwork, f.removeNetwork)
}

func (s foundationSurvey) planNetworks(ctx context.Context) ([]step.FoundationPlan, error) {
	if len(s.Networks) == 0 && !s.Prune {
		return nil, nil
	}
	all, err := s.host.Networks(ctx)
	if err != nil {
		return nil, err
	}
	named, ids := map[string]*libvirt.Network{}, map[string]uuid.UUID{}
	for _, network := range all {
		named[network.Name], ids[network.Name] = &network, network.UUID
	}
	use := func(name string) (foundation.Use, error) {
		tenants, err := s.tenants()
		return foundation.NetworkUse(*named[name], tenants), err
	}
	return planEach(s, fleet.KindNetwork, s.Networks, ids, use, func(name string) (step.FoundationPlan, error) {
		found, err := s.withNetworkSetup(ctx, named[name])
		if err != nil {
			return step.FoundationPlan{}, err
		}
		want := step.DeclaredNetwork{Foundation: step.Foundation{Fleet: s.Fleet, Name: name}, Network: s.Networks[name]}
		return foundation.PlanNetwork(want, found, all, func() (foundation.Use, error) { return use(name) })
	})
}

func (f foundations) withNetworkSetup(ctx context.Context, network *libvirt.Network) (*foundation.FoundNetwork, error) {
	if network == nil {
		return nil, nil
	}
	setup, err := f.host.NetworkSetup(ctx, *network)
	return &foundation.FoundNetwork{Network: *network, NetworkSetup: setup}, err
}

// ownNetwork returns the fleet's network of that name, or nil.
func (f foundations) ownNetwork(ctx context.Context, ref step.Foundation) (*libvirt.Network, error) {
	network, err := f.host.Network(ctx, ref.Name)
	if network == nil || network.UUID != foundation.ID(ref.Fleet, fleet.KindNetwork, ref.Name) {
		return nil, err
	}
	return network, nil
}

func (f foundations) networkUse(ctx context.Context, network libvirt.Network) (foundation.Use, error) {
	tenants, err := f.readTenants(ctx, step.FoundationQuery{})
	return foundation.NetworkUse(network, tenants), err
}

func (f foundations) stopNetwork(ctx context.Context, ref step.Foundation) error {
	network, err := f.ownNetwork(ctx, ref)
	if network == nil || !network.Active {
		return err
	}
	use, err := f.networkUse(ctx, *network)
	if err != nil {
		return err
	}
	if len(use.Running) > 0 {
		return fault.Conflict.Errorf("the network %s cannot be stopped: %s", ref.Name, use.Reason())
	}
	return f.host.StopNetwork(ctx, *network)
}

// defineNetwork leaves it to libvirt to refuse a name that has another UUID.
func (f foundations) defineNetwork(ctx context.Context, want step.DeclaredNetwork) error {
	network, err := f.ownNetwork(ctx, want.Foundation)
	if err != nil {
		return err
	}
	found, err := f.withNetworkSetup(ctx, network)
	if err != nil {
		return err
	}
	return f.host.DefineNetwork(ctx, foundation.NetworkDefinition(want, found))
}

func (f foundations) restoreNetwork(ctx context.Context, backup step.NetworkBackup) error {
	var definition libvirtxml.Network
	if err := definition.Unmarshal(backup.XML); err != nil {
		return err
	}
	if err := f.host.DefineNetwork(ctx, definition); err != nil {
		return err
	}
	return f.startNetwork(ctx, backup.Foundation)
}

func (f foundations) startNetwork(ctx context.Context, ref step.Foundation) error {
	network, err := f.ownNetwork(ctx, ref)
	if err != nil {
		return err
	}
	if network == nil {
		return fault.Conflict.Errorf("the network %s is gone", ref.Name)
	}
	return f.host.StartNetwork(ctx, *network)
}

func (f foundations) removeNetwork(ctx context.Context, ref step.Foundation) (stays string, err error) {
	network, err := f.ownNetwork(ctx, ref)
	if network == nil {
		return "", err
	}
	use, err := f.networkUse(ctx, *network)
	if err != nil {
		return "", err
	}
	if reason := use.Reason(); reason != "" {
		return foundation.Stays(fleet.KindNetwork, ref.Name, reason), nil
	}
	return "", f.host.RemoveNetwork(ctx, *network)
}
