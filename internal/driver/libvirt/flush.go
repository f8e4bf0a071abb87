package libvirt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/disk/qcow2"
	"github.com/holdfast-vm/holdfast/internal/disk/sparse"
	"github.com/holdfast-vm/holdfast/internal/fault"
)

// libvirt flushes no upload, and has no call that flushes a volume. But it
// resizes a qcow2 volume with qemu-img, which flushes every file that it has
// resized. So a volume is flushed through a wrapper: a small qcow2 volume that
// names it as its data file, and is resized to the length that it has already.
const (
	// WrapperPrefix starts the name of a wrapper. One lasts for a moment; if
	// its worker is killed, it is deleted with the volume that it was made for.
	WrapperPrefix = "holdfast-flush-"
	// wrapperPool holds the wrappers of logical volumes, whose own pool has no files.
	wrapperPool = "default"

	sectorBytes = 512
	// roomyLength is more than any wrapper takes up. libvirt resizes no volume to less than that.
	roomyLength = 1 << 20
)

func wrapperOf(volume VolumeRef, pool string) VolumeRef {
	return VolumeRef{Pool: pool, Name: fmt.Sprintf("%s%.8x.qcow2", WrapperPrefix, sha256.Sum256([]byte(volume.String())))}
}

// Flush returns once what was written to a volume is on the host's disk. No guest may have the volume open.
func (h *Host) Flush(ctx context.Context, volume VolumeRef) error {
	pool, err := h.existingPool(ctx, volume.Pool)
	if err != nil {
		return err
	}
	if pool.Type == "zfs" {
		// Closing a zvol waits until its pool has stored what was written.
		return nil
	}
	isFile := pool.HoldsFiles()
	if !isFile {
		// Closing a device hands its bytes to the drive. Only emptying the drive's cache needs a wrapper.
		pool, err = h.Pool(ctx, wrapperPool)
		if pool == nil || !pool.Active || !pool.HoldsFiles() {
			return err
		}
	}
	size, err := h.VolumeSize(ctx, volume)
	if err != nil {
		return err
	}
	if size == nil {
		return fault.Interrupted.Errorf("volume %s has just been removed", volume)
	}
	length := size.Capacity
	if isFile {
		length = size.Stored
	}
	if err := h.flushThroughWrapper(ctx, volume, *pool, length); err != nil {
		return fmt.Errorf("flushing volume %s: %w", volume, err)
	}
	return nil
}

// checkAndFlush follows the writing of so many bytes. The check reads from the host's cache, so a long flush runs beside it.
func (h *Host) checkAndFlush(ctx context.Context, volume VolumeRef, written int64, check func() error) error {
	if written < longBytes {
		if err := check(); err != nil {
			return err
		}
		return h.Flush(ctx, volume)
	}
	flushed := make(chan error, 1)
	go func() { flushed <- h.Flush(ctx, volume) }()
	// A pool that is full fails both, and the check says why.
	return cmp.Or(check(), <-flushed)
}

func (h *Host) flushThroughWrapper(ctx context.Context, volume VolumeRef, pool Pool, length int64) error {
	wrapper := wrapperOf(volume, pool.Name)
	if err := h.createWrapper(ctx, pool, wrapper); err != nil {
		return err
	}
	padded, err := h.resizeThrough(ctx, wrapper, volume, length)
	if err == nil && padded != length {
		err = h.truncate(ctx, volume, length)
	}
	if err == nil && padded != length {
		// The shorter length is only in the journal so far.
		err = h.commitJournal(ctx, pool, wrapper)
	}
	if fault.Is(err, fault.Unreachable) {
		// Whoever gives the volume up deletes the wrapper with it.
		return err
	}
	// The flush may have failed because someone has deleted the volume already.
	return cmp.Or(err, h.deleteVolume(ctx, wrapper))
}

// createWrapper makes a qcow2 file from the start, because libvirt resizes by the format that it last saw.
func (h *Host) createWrapper(ctx context.Context, pool Pool, wrapper VolumeRef) error {
	return h.createAnew(ctx, pool, wrapper, libvirtxml.StorageVolumeTarget{
		Format:      formatOf(fleet.QCOW2),
		Compat:      "1.1",
		ClusterSize: &libvirtxml.StorageVolumeTargetClusterSize{Unit: "bytes", Value: qcow2.WrapperClusterSize},
	})
}

// commitJournal has libvirt flush a new file, which commits the file system's journal.
// The file is raw and holds nothing but a hole, so even a full pool has room for it.
func (h *Host) commitJournal(ctx context.Context, pool Pool, wrapper VolumeRef) error {
	return h.createAnew(ctx, pool, wrapper, libvirtxml.StorageVolumeTarget{Format: formatOf(fleet.Raw)})
}

// createAnew makes a sparse volume of one sector, in place of any that is there.
func (h *Host) createAnew(ctx context.Context, pool Pool, wrapper VolumeRef, target libvirtxml.StorageVolumeTarget) error {
	definition := libvirtxml.StorageVolume{
		Name:       wrapper.Name,
		Capacity:   &libvirtxml.StorageVolumeSize{Unit: "bytes", Value: sectorBytes},
		Allocation: &libvirtxml.StorageVolumeSize{Unit: "bytes"},
		Target:     &target,
	}
	err := h.createVolume(ctx, pool, definition)
	if kindOf(err) != volumeExists {
		return err
	}
	if err := h.deleteVolume(ctx, wrapper); err != nil {
		return err
	}
	return h.createVolume(ctx, pool, definition)
}

// resizeThrough points the wrapper at the volume, and resizes both to the
// length, or to the least above it that is allowed. It returns what it used.
func (h *Host) resizeThrough(ctx context.Context, wrapper, volume VolumeRef, length int64) (int64, error) {
	path, err := h.VolumePath(ctx, volume)
	if err != nil {
		return 0, err
	}
	file, err := qcow2.Wrapper(path)
	if err != nil {
		return 0, err
	}
	out := uploader{host: h, volume: wrapper}
	if err := out.end(out.write(ctx, 0, file)); err != nil {
		return 0, err
	}
	padded := (length + sectorBytes - 1) / sectorBytes * sectorBytes
	err = h.resizeVolume(ctx, wrapper, padded)
	if padded < roomyLength && hasCode(err, golibvirt.ErrInvalidArg) {
		padded = roomyLength
		err = h.resizeVolume(ctx, wrapper, padded)
	}
	return padded, err
}

// truncate uses the one way that libvirt has to shorten a file of any format:
// a hole ends the file where the hole ends, and leaves the bytes under it.
func (h *Host) truncate(ctx context.Context, volume VolumeRef, length int64) error {
	out, err := h.openStream(ctx, transfer{proc: procVolumeUpload, volume: volume, part: sparse.Extent{Offset: length - 1}, holes: true})
	if err != nil {
		return err
	}
	if out.stallsOnHoles() {
		// It takes five holes on one connection to stall it.
		out.conn.wire.retire()
	}
	return out.end(out.sendHole(1))
}

// FlushDeletions keeps a power cut from bringing back what was deleted from a pool of files.
// The file that commits the journal could come back itself, so it is named as the wrapper
// of one of the volumes that stay, if any can have one in the pool.
func (h *Host) FlushDeletions(ctx context.Context, poolName string, staying []VolumeRef) error {
	i := slices.IndexFunc(staying, func(volume VolumeRef) bool { return volume.Pool == poolName || poolName == wrapperPool })
	pool, err := h.Pool(ctx, poolName)
	if i < 0 || pool == nil || !pool.Active || !pool.HoldsFiles() {
		return err
	}
	wrapper := wrapperOf(staying[i], poolName)
	if err := h.commitJournal(ctx, *pool, wrapper); err != nil {
		return err
	}
	return h.deleteVolume(ctx, wrapper)
}

// deleteWrapperOf removes what an unfinished flush of the volume has left.
func (h *Host) deleteWrapperOf(ctx context.Context, volume VolumeRef) error {
	for _, pool := range slices.Compact([]string{volume.Pool, wrapperPool}) {
		wrapper := wrapperOf(volume, pool)
		err := h.tell(ctx, func(l *golibvirt.Libvirt) error {
			_, err := l.StorageVolGetPath(wrapper.handle())
			return err
		})
		if err == nil {
			return h.deleteVolume(ctx, wrapper)
		}
		// The last code is that of a pool that is not started.
		if err := unless(err, golibvirt.ErrNoStorageVol, golibvirt.ErrNoStoragePool, golibvirt.ErrOperationInvalid); err != nil {
			return err
		}
	}
	return nil
}

// flushDefinition makes the last change to a domain's stored definition
// outlast a power cut. libvirt flushes the new file, but not the rename that
// puts it in place. Removing an element that is not there makes it save the
// definition once more, and that flush commits the rename before it.
func flushDefinition(l *golibvirt.Libvirt, domain golibvirt.Domain) error {
	const unusedNamespace = "urn:holdfast:flush"
	return l.DomainSetMetadata(domain, int32(golibvirt.DomainMetadataElement), nil, nil, []string{unusedNamespace}, golibvirt.DomainAffectConfig)
}
