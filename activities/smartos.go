package activities

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"go.temporal.io/sdk/activity"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/smartos"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// smartOSHost is the steps of one SmartOS host.
type smartOSHost struct {
	host *smartos.Host
	keys *fleet.Keyring
}

func newSmartOSHost(host fleet.Host, options Options) (driver, error) {
	opened, err := smartos.Open(host.SmartOS, options.Environ)
	return &smartOSHost{host: opened, keys: options.Keys}, err
}

func (h *smartOSHost) register(q queues) {
	serve(q, step.SurveyZones, h.survey)
	serve(q, step.PlanZone, h.plan)
	serve(q, step.ListZones, h.list)
	serveChange(q, step.ImportImage, h.host.Import)
	serve(q, step.CreateZone, h.create)
	serveChange(q, step.StopZone, h.host.Stop)
	serve(q, step.UpdateZone, h.update)
	serveChange(q, step.ReprovisionZone, h.reprovision)
	serveChange(q, step.StartZone, h.host.Start)
	serveChange(q, step.DeleteZone, h.host.Delete)
}

func (h *smartOSHost) close() {}

func (h *smartOSHost) survey(ctx context.Context, in step.ZoneSurvey) ([]fleet.Result, error) {
	zones, err := h.host.Zones(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(in.Zones))
	plans := make([]fleet.Result, len(names))
	err = each(len(names), func(i int) error {
		request := fleet.ZoneRequest{Header: fleet.Header{Name: names[i], Fleet: in.Fleet}, Zone: in.Zones[names[i]]}
		request.Host = in.Host
		plan, err := h.planAmong(ctx, zones, step.ZoneQuery{Zone: request, Destroy: in.Destroy})
		plans[i] = plan.Plan
		return err
	})
	for _, zone := range zones {
		if owner, name := zone.Owner(); in.Prune && owner == in.Fleet && !slices.Contains(names, name) {
			plans = append(plans, smartos.PlanRemoval(zones, owner, name))
		}
	}
	return plans, err
}

func (h *smartOSHost) plan(ctx context.Context, query step.ZoneQuery) (step.ZonePlan, error) {
	zones, err := h.host.Zones(ctx)
	if err != nil {
		return step.ZonePlan{}, err
	}
	plan, err := h.planAmong(ctx, zones, query)
	plan.Run = rand.Text()[:8]
	return plan, err
}

func (h *smartOSHost) planAmong(ctx context.Context, zones []smartos.Zone, query step.ZoneQuery) (step.ZonePlan, error) {
	if query.Destroy {
		return step.ZonePlan{Plan: smartos.PlanRemoval(zones, query.Zone.Fleet, query.Zone.Name)}, nil
	}
	want, err := smartos.Want(query.Zone, h.keys)
	if err != nil {
		return step.ZonePlan{}, err
	}
	return h.host.Plan(ctx, zones, want)
}

func (h *smartOSHost) list(ctx context.Context, fleetName string) (resources []fleet.Resource, err error) {
	zones, err := h.host.Zones(ctx)
	for _, zone := range zones {
		if owner, _ := zone.Owner(); owner != "" && (fleetName == "" || owner == fleetName) {
			resources = append(resources, zone.Resource())
		}
	}
	slices.SortFunc(resources, func(a, b fleet.Resource) int { return inCountOrder(a.Name, b.Name) })
	return resources, err
}

func (h *smartOSHost) create(ctx context.Context, work step.ZoneWork) ([]string, error) {
	want, err := smartos.Want(work.Zone, h.keys)
	if err != nil {
		return nil, err
	}
	zone, err := h.host.Create(ctx, want, work)
	return zone.Addresses(), err
}

// resume opens the work of a step that must not overtake an earlier try of its own.
func (h *smartOSHost) resume(ctx context.Context, work step.ZoneWork) (smartos.Wanted, error) {
	want, err := smartos.Want(work.Zone, h.keys)
	if err == nil && activity.GetInfo(ctx).Attempt > 1 {
		err = h.host.AwaitEarlier(ctx, step.Claim{Fleet: want.Fleet, Name: want.Name, UUID: work.UUID})
	}
	return want, err
}

func (h *smartOSHost) update(ctx context.Context, work step.ZoneWork) ([]string, error) {
	want, err := h.resume(ctx, work)
	if err != nil {
		return nil, err
	}
	zone, err := h.host.Update(ctx, want, work)
	return zone.Addresses(), err
}

func (h *smartOSHost) reprovision(ctx context.Context, work step.ZoneWork) error {
	want, err := h.resume(ctx, work)
	if err != nil {
		return err
	}
	return h.host.Reprovision(ctx, want, work)
}
