package libvirt

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	golibvirt "github.com/digitalocean/go-libvirt"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

// refusalKind is what an error from libvirt means. Every such error is sorted in kindOf.
type refusalKind int

const (
	otherRefusal refusalKind = iota
	// daemonLost is a modular daemon that has lost another, such as virtqemud
	// after a restart of virtstoraged. It stays lost on that connection.
	daemonLost
	// deviceAbsent is a block device that udev has not linked yet, or that has gone and will come again.
	deviceAbsent
	// deviceBusy is a block device that exists but could not be opened just then.
	deviceBusy
	// deviceHeld is a block volume that cannot be deleted while it is open.
	deviceHeld
	hasSnapshots
	fileMissing
	// fileLocked is a disk that another QEMU, or one of its tools, has open.
	fileLocked
	volumeUnlisted
	volumeExists
	hostBusy
	accessDenied
	inTheWay
)

var (
	// volumeDevice matches a zvol or a logical volume, by its link or its node, and not /dev/kvm.
	volumeDevice = regexp.MustCompile(`\B/dev/(zd\d|dm-\d|[^/\s']+/[^/\s']+)`)
	// otherDevice has the shape of a logical volume's link, but is none.
	otherDevice = regexp.MustCompile(`/dev/(net|vfio|bus|dri|pts|shm|input|hugepages)/`)
	zfsSnapshot = regexp.MustCompile(`(?m)^[^@\n]+@[^@\n]+$`)
)

// kindOf reads the message too, since libvirt gives many passing states its general codes.
func kindOf(err error) refusalKind {
	refusal, ok := errors.AsType[golibvirt.Error](err)
	if !ok {
		return otherRefusal
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(refusal.Message, phrase) })
	}
	onDevice := volumeDevice.MatchString(refusal.Message) && !otherDevice.MatchString(refusal.Message)
	switch {
	case says("Failed to connect socket to") && says("Permission denied"):
		return accessDenied
	case says("client socket is closed", "Failed to connect socket to", "Cannot write data", "Cannot recv data", "End of file while reading data"):
		return daemonLost
	case says("volume has children", "volume has dependent clones"):
		return hasSnapshots
	case says("dataset is busy"), says("Logical volume") && says(" in use"):
		return deviceHeld
	case says(`Failed to get "write" lock`, `Failed to get shared "write" lock`):
		return fileLocked
	// 512 is the kernel's ERESTARTSYS, which ZFS lets out when it cannot get its pool's lock in time.
	case onDevice && says("error 512", "Interrupted system call", "Resource temporarily unavailable", "Device or resource busy"):
		return deviceBusy
	case onDevice && says("No such file or directory", "No such device", "No medium found"):
		return deviceAbsent
	case hasCode(err, golibvirt.ErrSystemError) && says("No such file or directory"):
		return fileMissing
	case hasCode(err, golibvirt.ErrNoStorageVol):
		return volumeUnlisted
	case says("asynchronous jobs", "still being allocated", "is still in use", "is starting up", "is being removed"),
		hasCode(err, golibvirt.ErrOperationTimeout, golibvirt.ErrResourceBusy):
		return hostBusy
	case says("authentication required"),
		hasCode(err, golibvirt.ErrAuthFailed, golibvirt.ErrAuthUnavailable, golibvirt.ErrAccessDenied, golibvirt.ErrOperationDenied):
		return accessDenied
	case says("already exists with uuid", "is already defined with uuid"),
		hasCode(err, golibvirt.ErrNoDomain, golibvirt.ErrNoStoragePool, golibvirt.ErrNoNetwork):
		return inTheWay
	// A volume that is listed, a file that the pool has not listed, or an unlisted zvol.
	case hasCode(err, golibvirt.ErrStorageVolExist), says("already exists"):
		return volumeExists
	default:
		return otherRefusal
	}
}

// explainRefusal gives an error from libvirt its class and its hint.
func explainRefusal(err error) *fault.Error {
	switch kindOf(err) {
	case daemonLost:
		return fault.Unreachable.Errorf("one of libvirt's daemons has lost another: %w", err).
			WithHint("Check that virtstoraged.socket and virtnetworkd.socket are started on the host.")
	case deviceAbsent:
		return fault.NotReady.Errorf("%w", err).WithHint(udevHint)
	case deviceHeld:
		// The way out is in the message, which is shown during the minutes of retrying.
		return fault.Busy.Errorf("it is open on the host; after an upload that was cut off, restarting libvirtd frees it: %w", err).
			WithHint("With modular daemons, restart virtstoraged. Guests keep running. `fuser -v` on the device shows what else holds it.")
	case hasSnapshots:
		return explainSnapshots(err)
	case volumeUnlisted:
		// Each upload ends with a refresh, during which a volume can seem gone.
		return fault.NotReady.Errorf("%w", err)
	case deviceBusy, fileLocked, hostBusy:
		return fault.Busy.Errorf("%w", err)
	case accessDenied:
		return fault.Denied.Errorf("%w", err)
	case inTheWay:
		return fault.Conflict.Errorf("%w", err)
	default:
		return fault.Failed.Errorf("%w", err)
	}
}

const udevHint = "Check that udev runs on the host and has its rules for ZFS or LVM."

// explainSnapshots picks the names out of what `zfs destroy` printed.
func explainSnapshots(err error) *fault.Error {
	names := zfsSnapshot.FindAllString(err.Error(), -1)
	if len(names) == 0 {
		return fault.Conflict.Errorf("it has ZFS snapshots, which holdfast never deletes").
			WithHint("Find them with `zfs list -t snapshot` on the host, remove them with `zfs destroy`, and run the command again.")
	}
	slices.Sort(names)
	hint := "If they are not needed, remove each with `zfs destroy` on the host, and run the command again."
	if strings.Contains(err.Error(), "dependent clones") {
		hint = "Clones stand on them: `zfs promote` those first. " + hint
	}
	return fault.Conflict.Errorf("it has ZFS snapshots, which holdfast never deletes: %s", strings.Join(names, ", ")).WithHint(hint)
}

// isMissingFile reports whether libvirt found no file or device at a volume's path.
func isMissingFile(err error) bool {
	kind := kindOf(err)
	return kind == fileMissing || kind == deviceAbsent
}

// IsLocked reports whether QEMU found a disk in use by another process.
func IsLocked(err error) bool { return kindOf(err) == fileLocked }

func hasCode(err error, codes ...golibvirt.ErrorNumber) bool {
	refusal, ok := errors.AsType[golibvirt.Error](err)
	return ok && slices.Contains(codes, golibvirt.ErrorNumber(refusal.Code))
}

// unless drops an error that has one of the codes.
func unless(err error, codes ...golibvirt.ErrorNumber) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}
