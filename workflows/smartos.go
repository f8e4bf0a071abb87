package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func smartOSKind() hostKind {
	return hostKind{
		survey: surveyZones, child: zoneChild,
		list: func(ctx workflow.Context, host fleet.Target, spec fleet.Spec) ([]fleet.Resource, error) {
			return firstCall(ctx, host, step.ListZones, "zones", spec.Fleet)
		},
		register: func(add func(string, any)) {
			add(fleet.ApplyZone, applyZone)
			add(fleet.DestroyZone, destroyZone)
		},
	}
}

func surveyZones(ctx workflow.Context, s survey) (jobs []job, err error) {
	query := step.ZoneSurvey{Fleet: s.spec.Fleet, Host: s.host.Name, Zones: s.spec.Zones, Destroy: s.destroy, Prune: s.prune}
	plans, err := firstCall(ctx, s.host, step.SurveyZones, "fleet "+s.spec.Fleet, query)
	for _, plan := range plans {
		j := job{Plan: plan}
		if _, declared := s.spec.Zones[plan.Name]; declared {
			j.Entry = plan.Name
		}
		jobs = append(jobs, j)
	}
	return jobs, err
}

func zoneChild(spec fleet.Spec, j job, header fleet.Header) (string, request) {
	if j.Plan.Action == fleet.Destroy {
		return fleet.DestroyZone, fleet.ZoneRequest{Header: header, Zone: fleet.Zone{Host: j.Plan.Host}}
	}
	zone := spec.Zones[j.Entry]
	zone.Host = j.Plan.Host
	return fleet.ApplyZone, fleet.ZoneRequest{Header: header, Zone: zone}
}
