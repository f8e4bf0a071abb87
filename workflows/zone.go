package workflows

import (
	"encoding/json"
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// zoneRun is the work on one zone.
type zoneRun struct {
	*run
	step.ZonePlan
	want fleet.ZoneRequest
}

func onZone(ctx workflow.Context, input json.RawMessage, destroy bool, body func(workflow.Context, *zoneRun) error) (fleet.Result, error) {
	kind := resourceKind[fleet.ZoneRequest]{kind: fleet.KindZone, locate: func(r fleet.ZoneRequest) (fleet.Header, string) { return r.Header, r.Host }}
	return kind.run(ctx, input, func(ctx workflow.Context, r *run, req fleet.ZoneRequest) error {
		req.Fleet, req.Host = r.header.Fleet, r.host.Name
		z := &zoneRun{run: r, want: req}
		if err := z.plan(ctx, destroy); err != nil || r.result.Action == fleet.None {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// vmadm cannot be stopped half way, so a cancel is heeded only between steps.
		return body(ctx, z)
	})
}

func applyZone(ctx workflow.Context, input json.RawMessage) (fleet.Result, error) {
	return onZone(ctx, input, false, func(ctx workflow.Context, z *zoneRun) error {
		if err := z.importImages(ctx); err != nil {
			return err
		}
		if z.result.Action == fleet.Create {
			return z.create(uncancellable(ctx))
		}
		return z.change(ctx)
	})
}

func destroyZone(ctx workflow.Context, input json.RawMessage) (fleet.Result, error) {
	return onZone(ctx, input, true, func(ctx workflow.Context, z *zoneRun) error {
		return z.remains(z.delete(uncancellable(ctx), ""), "the zone may be left; the next destroy removes it")
	})
}

func (z *zoneRun) plan(ctx workflow.Context, destroy bool) (err error) {
	if z.ZonePlan, err = firstCall(ctx, z.host, step.PlanZone, z.want.Name, step.ZoneQuery{Zone: z.want, Destroy: destroy}); err != nil {
		return err
	}
	return z.adopt(ctx, z.Plan)
}

// importImages plans again afterwards: vmadm can check a payload only once its images are there.
func (z *zoneRun) importImages(ctx workflow.Context) error {
	if len(z.Imports) == 0 {
		return nil
	}
	for _, image := range z.Imports {
		if _, err := call(ctx, z.host, step.ImportImage, image.UUID, image); err != nil {
			return err
		}
	}
	return z.plan(ctx, false)
}

func (z *zoneRun) claim() step.Claim {
	return step.Claim{Fleet: z.want.Fleet, Name: z.want.Name, UUID: z.Plan.UUID}
}

func (z *zoneRun) work() step.ZoneWork {
	return step.ZoneWork{UUID: z.Plan.UUID, Zone: z.want, Run: z.Run, Losses: z.Losses, Autoboot: z.Autoboot, Running: z.Start}
}

func (z *zoneRun) create(ctx workflow.Context) (err error) {
	if z.result.Addresses, err = call(ctx, z.host, step.CreateZone, z.want.Name, z.work()); err != nil {
		return z.undo(err, z.remains(z.delete(ctx, z.Run), "the zone %s may be left; the next apply or destroy finds it", z.Plan.UUID))
	}
	return nil
}

func (z *zoneRun) delete(ctx workflow.Context, ifMadeBy string) error {
	_, err := call(ctx, z.host, step.DeleteZone, z.want.Name, step.ZoneRemoval{Claim: z.claim(), Run: ifMadeBy})
	return err
}

// change has one stop for all changes. A zone that was running runs again, even if the update fails or is cancelled.
func (z *zoneRun) change(ctx workflow.Context) (err error) {
	steady := uncancellable(ctx)
	if z.Start {
		defer func() {
			err = errors.Join(err, z.remains(z.power(steady, step.StartZone, false), "the zone may be stopped; the next apply starts it"))
		}()
	}
	if z.Stop {
		if err := z.power(steady, step.StopZone, false); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if z.Update {
		if z.result.Addresses, err = call(steady, z.host, step.UpdateZone, z.want.Name, z.work()); err != nil {
			return z.remains(err, "the zone may have some of the changes; the next apply makes the rest")
		}
	}
	if z.Reprovision {
		return z.reprovision(ctx)
	}
	return nil
}

// reprovision stops a zone again that was stopped, since vmadm always boots it.
func (z *zoneRun) reprovision(ctx workflow.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = uncancellable(ctx)
	_, err := call(ctx, z.host, step.ReprovisionZone, z.want.Name, z.work())
	if !z.Start {
		err = errors.Join(err, z.remains(z.power(ctx, step.StopZone, true), "the zone was stopped, and may be running now"))
	}
	return err
}

func (z *zoneRun) power(ctx workflow.Context, s step.Step[step.ZonePower, step.None], forGood bool) error {
	_, err := call(ctx, z.host, s, z.want.Name, step.ZonePower{Claim: z.claim(), Autoboot: z.Autoboot, Timeout: z.want.StopTimeout, ForGood: forGood})
	return err
}
