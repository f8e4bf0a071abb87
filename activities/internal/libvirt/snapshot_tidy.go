package libvirt

import (
	"context"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/plan/vm"
	"github.com/holdfast-vm/holdfast/internal/step"
)

// tidySnapshots forgets a snapshot before its layer is written to, so that no snapshot is ever half merged.
func (h *Steps) tidySnapshots(ctx context.Context, in step.SnapshotTidying) (tidied step.TidiedSnapshots, err error) {
	v, err := h.openLayers(ctx, in.Claim)
	if err != nil {
		return tidied, err
	}
	if err := v.resume(ctx); err != nil {
		return tidied, err
	}
	err = h.amend(ctx, v.claimed, func(mark *vm.Mark) {
		mark.Forget(in.Forget...)
		mark.RetireLayers()
	})
	for err == nil {
		if err := v.deleteRetired(ctx); err != nil {
			return tidied, err
		}
		var merge *vm.Merge
		if merge, tidied.TopInTheWay, err = v.nextMerge(ctx); merge == nil {
			break
		}
		if err = h.amend(ctx, v.claimed, func(mark *vm.Mark) { mark.BeginMerge(*merge) }); err == nil {
			err = v.finishMerge(ctx)
		}
	}
	if err != nil && !isPassing(ctx, err) && v.mark.Merge == nil {
		tidied.Unmerged, err = err.Error(), nil
	}
	tidied.Warnings = v.warnings
	return tidied, err
}

// deleteRetired leaves on record a volume that something else uses.
func (v *layered) deleteRetired(ctx context.Context) error {
	var retired []step.Volume
	for _, volume := range v.mark.Volumes {
		if volume.Use == vm.Retired && !v.mark.Keeps(volume.Name) {
			// One inactive pool would otherwise make every backup add a layer for good.
			volume.Fresh = volume.Parent != "" || volume.Disk == step.NVRAMDisk
			retired = append(retired, volume.Volume)
		}
	}
	deletion, err := v.deleteUnused(ctx, retired)
	if err != nil {
		return err
	}
	var deleted []step.Volume
	for _, volume := range retired {
		if warning, kept := deletion.Kept[volume.Name]; kept {
			v.warn("%s", warning)
			continue
		}
		deleted = append(deleted, volume)
		if volume.Overlay && !v.mark.WantsBase(volume.Pool, volume.Digest) {
			if _, err := v.releaseBase(ctx, step.BaseQuery{Pool: volume.Pool, Digest: volume.Digest}); err != nil {
				return err
			}
		}
	}
	if len(deleted) == 0 {
		return nil
	}
	if err := v.reread(ctx); err != nil {
		return err
	}
	return v.forgetDeleted(ctx, v.claimed, deleted)
}

// nextMerge returns a merge that is safe now, or nil. It never picks the layer that a guest is writing to:
// whichever file the stored definition named during that pivot, a crash could lose writes to the other.
func (v *layered) nextMerge(ctx context.Context) (next *vm.Merge, topInTheWay bool, err error) {
	if v.Saved || v.Transient || len(v.mark.Unswitched(v.Live)) > 0 {
		return nil, false, nil
	}
	for _, merge := range v.mark.Merges() {
		upper, lower := v.mark.Named(merge.Upper), v.mark.Named(merge.Lower)
		if upper.Use == vm.Attached && v.Live != nil {
			topInTheWay = true
			continue
		}
		if drive := vm.DriveOver(v.Live, lower.Path); drive != nil {
			job, err := v.host.BlockJob(ctx, v.DomainRef, drive.Target.Dev)
			if err != nil {
				return nil, false, v.unlessOff(ctx, err)
			}
			if job != nil {
				return nil, false, fault.Conflict.Errorf("someone's block job runs on the disk %s", lower.Disk)
			}
		}
		usage, err := v.usage.read(ctx)
		if err != nil {
			return nil, false, err
		}
		if reason := usage.ReasonNotToWrite(v.mark, lower.Name); reason != "" {
			v.warn("the layer %s is not merged, since %s", lower.Name, reason)
			continue
		}
		if err := v.checkRoom(ctx, upper.Volume); err != nil {
			return nil, false, err
		}
		return &merge, topInTheWay, nil
	}
	return nil, topInTheWay, nil
}

// checkRoom keeps a merge from filling the pool, which would pause every guest that writes to it.
func (v *layered) checkRoom(ctx context.Context, upper step.Volume) error {
	file, err := v.host.File(ctx, refOf(upper))
	if err != nil {
		return err
	}
	pool, err := v.host.Pool(ctx, upper.Pool)
	switch {
	case err != nil:
		return err
	case file == nil || pool == nil:
		return fault.Conflict.Errorf("the layer %s is gone", upper.Path)
	case pool.Available < file.Allocated:
		return fault.Failed.Errorf("the pool %s is too full to merge the layers of the disk %s, which may take %s", pool.Name, upper.Disk, fleet.Size(file.Allocated))
	default:
		return nil
	}
}
