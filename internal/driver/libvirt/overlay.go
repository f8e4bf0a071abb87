package libvirt

import (
	"context"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
)

// SwitchToOverlays makes a running guest write to overlays that exist already, all from one instant on.
// They are given by their drives' targets. libvirt keeps no record of it. To quiesce, libvirt itself has
// the agent freeze and thaw the guest, so that losing the worker or the connection cannot leave it frozen.
func (h *Host) SwitchToOverlays(ctx context.Context, domain DomainRef, live *libvirtxml.Domain, overlays map[string]string, quiesce bool) error {
	snapshot := libvirtxml.DomainSnapshot{Disks: &libvirtxml.DomainSnapshotDisks{}}
	for _, drive := range live.Devices.Disks {
		// libvirt would make an overlay of its own for a drive that is not named.
		disk := libvirtxml.DomainSnapshotDisk{Name: drive.Target.Dev, Snapshot: "no"}
		if file, switches := overlays[disk.Name]; switches {
			disk.Snapshot, disk.Driver = "external", &libvirtxml.DomainDiskDriver{Type: string(fleet.QCOW2)}
			disk.Source = &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: file}}
		}
		snapshot.Disks.Disks = append(snapshot.Disks.Disks, disk)
	}
	document, err := snapshot.Marshal()
	if err != nil {
		return err
	}
	flags := golibvirt.DomainSnapshotCreateDiskOnly | golibvirt.DomainSnapshotCreateAtomic |
		golibvirt.DomainSnapshotCreateNoMetadata | golibvirt.DomainSnapshotCreateReuseExt
	if quiesce {
		flags |= golibvirt.DomainSnapshotCreateQuiesce
	}
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		_, err := l.DomainSnapshotCreateXML(domain.handle(), document, uint32(flags))
		// A daemon that died in this call has forgotten the names that it gave QEMU. Each try uses up some of them.
		for try := 0; try < 2*len(overlays) && err != nil && strings.Contains(err.Error(), "Duplicate nodes"); try++ {
			_, err = l.DomainSnapshotCreateXML(domain.handle(), document, uint32(flags))
		}
		if IsLocked(err) {
			// It is this QEMU that holds the lock, so waiting would not help.
			return fault.Failed.Errorf("QEMU has opened them already: %w", err)
		}
		return err
	})
}

// Thaw has the agent thaw the guest's file systems, if they are frozen.
func (h *Host) Thaw(ctx context.Context, domain DomainRef) error {
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		_, err := l.DomainFsthaw(domain.handle(), nil, 0)
		return err
	})
}

// BlockJob is a copy that QEMU is making for one drive.
type BlockJob struct {
	// Commit is set for one that writes a layer into a lower one.
	Commit      bool
	Done, Total int64
}

// BlockJob returns the job of a running domain's drive, or nil.
func (h *Host) BlockJob(ctx context.Context, domain DomainRef, target string) (*BlockJob, error) {
	return ask(ctx, h, func(l *golibvirt.Libvirt) (*BlockJob, error) {
		found, kind, _, done, total, err := l.DomainGetBlockJobInfo(domain.handle(), target, 0)
		if err != nil || found == 0 {
			return nil, err
		}
		commit := kind == int32(golibvirt.DomainBlockJobTypeCommit) || kind == int32(golibvirt.DomainBlockJobTypeActiveCommit)
		return &BlockJob{Commit: commit, Done: int64(done), Total: int64(total)}, nil
	})
}

// Commit begins to write a drive's upper layer into the lower one. The lower is always
// named, since libvirt would otherwise take the lowest of all, which is a shared base.
// If the upper is the drive's own file, the job ends only with Pivot.
func (h *Host) Commit(ctx context.Context, domain DomainRef, drive *libvirtxml.DomainDisk, upper, lower string) error {
	var flags golibvirt.DomainBlockCommitFlags
	if drive.Source.File != nil && drive.Source.File.File == upper {
		flags = golibvirt.DomainBlockCommitActive
	}
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		return l.DomainBlockCommit(domain.handle(), drive.Target.Dev, []string{lower}, []string{upper}, 0, flags)
	})
}

// Pivot ends a commit of a drive's own file, once it is ready, and moves the drive to the lower layer.
func (h *Host) Pivot(ctx context.Context, domain DomainRef, target string) error {
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		return l.DomainBlockJobAbort(domain.handle(), target, golibvirt.DomainBlockJobAbortPivot)
	})
}

// StartPaused starts a transient domain whose processors never run.
func (h *Host) StartPaused(ctx context.Context, definition *libvirtxml.Domain) error {
	document, err := definition.Marshal()
	if err != nil {
		return err
	}
	return h.tell(ctx, func(l *golibvirt.Libvirt) error {
		_, err := l.DomainCreateXML(document, golibvirt.DomainStartPaused)
		return err
	})
}
