package workflows

import (
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/step"
)

func TestZoneThatWasRunningIsAlwaysStarted(t *testing.T) {
	for failing, want := range map[string]string{
		"": "PlanZone StopZone UpdateZone StartZone", "StopZone": "PlanZone StopZone StartZone", "UpdateZone": "PlanZone StopZone UpdateZone StartZone",
	} {
		s := newScript(map[string]fault.Class{failing: fault.Failed})
		answer(s, step.PlanZone, func(step.ZoneQuery) step.ZonePlan {
			return step.ZonePlan{Plan: fleet.Result{Action: fleet.Update}, Stop: true, Update: true, Start: true}
		})
		answer(s, step.StopZone, nil)
		answer(s, step.UpdateZone, nil)
		answer(s, step.StartZone, nil)
		steps, result, _ := s.run(fleet.ApplyZone, fleet.ZoneRequest{Header: fleet.Header{Name: "z"}})
		if steps != want || (result.Status == fleet.Done) != (failing == "") {
			t.Errorf("with %q failing: %s, and %+v", failing, steps, result)
		}
	}
}
