package workflows

import (
	"fmt"
	"path"
	"slices"

	enums "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// provideBaseType uploads a base image. Its id is the lock of that image in that pool.
const provideBaseType = "ProvideBase"

type baseRequest struct {
	Host fleet.Target `json:"host"`
	step.Upload
}

func baseLockID(host fleet.Target, base step.BaseQuery) string {
	return lockID("base", host, fmt.Sprintf("%s/%.32s", base.Pool, base.Digest))
}

// provideBase looks before each upload and after each failure, which also deletes what is half written.
func provideBase(ctx workflow.Context, req baseRequest) (step.Base, error) {
	query, summary := req.Volume.BaseQuery(), path.Base(req.Volume.Image)+" in "+req.Volume.Pool
	query.Sweeper, req.AsBase = req.Claim.UUID, true
	var failure error
	for round := 0; ; round++ {
		base, err := call(uncancellable(ctx), req.Host, step.FindBase, summary, query)
		if err != nil || base.BaseName != "" {
			return base, outcome(err)
		}
		if failure != nil && (!fault.Is(failure, fault.Interrupted) || round > maxRounds) {
			return base, outcome(failure)
		}
		var filled step.Filled
		if filled, failure = call(ctx, req.Host, step.UploadImage, summary, req.Upload); failure == nil {
			return filled.Base, nil
		}
	}
}

// awaitBase has the base uploaded, or waits for whoever is doing so. The upload outlives a VM that is cancelled.
func (v *vmRun) awaitBase(ctx workflow.Context, volume step.NewVolume) (base step.Base, err error) {
	id, name := baseLockID(v.host, volume.BaseQuery()), path.Base(volume.Image)
	v.awaitedBases = append(v.awaitedBases, step.BaseQuery{Pool: volume.Pool, Digest: volume.Digest})
	options := childOptions(ctx, id, fmt.Sprintf("upload %s to %s on %s", name, volume.Pool, v.host.Name), v.host)
	options.ParentClosePolicy = enums.PARENT_CLOSE_POLICY_ABANDON
	detached := workflow.WithChildOptions(uncancellable(ctx), options)
	for base.BaseName == "" {
		if err := ctx.Err(); err != nil {
			return base, err
		}
		child := workflow.ExecuteChildWorkflow(detached, provideBaseType, baseRequest{Host: v.host, Upload: step.Upload{Claim: v.Claim, Volume: volume}})
		if err = child.GetChildWorkflowExecution().Get(detached, nil); err == nil {
			if err = workflow.Await(ctx, child.IsReady); err == nil {
				err = child.Get(ctx, &base)
			}
		} else if lockTaken(err) {
			if err = awaitTurn(ctx, id); err == nil {
				base, err = call(ctx, v.host, step.FindBase, name, volume.BaseQuery())
			}
			if err != nil {
				return base, err
			}
		}
		if err != nil {
			return base, plain(id, err)
		}
	}
	return base, nil
}

// releaseBase waits for an upload that no VM wants to notice that, so that nothing is left afterwards.
func (v *vmRun) releaseBase(ctx workflow.Context, base step.BaseQuery) error {
	summary := fmt.Sprintf("%.12s in %s", base.Digest, base.Pool)
	wanted, err := call(ctx, v.host, step.ReleaseBase, summary, base)
	if err != nil || wanted || !slices.Contains(v.awaitedBases, base) {
		return err
	}
	if err := awaitTurn(ctx, baseLockID(v.host, base)); err != nil {
		return err
	}
	_, err = call(ctx, v.host, step.ReleaseBase, summary, base)
	return err
}
