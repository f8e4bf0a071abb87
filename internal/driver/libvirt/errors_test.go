package libvirt

import (
	"strings"
	"testing"

	golibvirt "github.com/digitalocean/go-libvirt"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

func TestRefusalsAreSortedByKind(t *testing.T) {
	const internal, system = golibvirt.ErrInternalError, golibvirt.ErrSystemError
	for _, c := range []struct {
		code    golibvirt.ErrorNumber
		message string
		kind    refusalKind
		class   fault.Class
	}{
		{system, "Unable to open stream for '/dev/zvol/tank/a': Unknown error 512", deviceBusy, fault.Busy},
		{system, "Unable to open stream for '/dev/zvol/tank/a': No such device or address", deviceAbsent, fault.NotReady},
		{system, "Cannot access storage file '/dev/vg/a': No such file or directory", deviceAbsent, fault.NotReady},
		{internal, "Could not open '/dev/zd16': Device or resource busy", deviceBusy, fault.Busy},
		{system, "Unable to open stream for '/dev/vg/a': Permission denied", otherRefusal, fault.Failed},
		{system, "Unable to open /dev/net/tun, is tun module loaded?: No such file or directory", fileMissing, fault.Failed},
		{system, "Unable to open /dev/kvm: No such file or directory", fileMissing, fault.Failed},
		{system, "Cannot access storage file '/srv/a': No such file or directory", fileMissing, fault.Failed},
		{system, "Cannot access storage file '/srv/dev/vms/a': No such file or directory", fileMissing, fault.Failed},
		{internal, "internal error: client socket is closed", daemonLost, fault.Unreachable},
		{system, "Cannot write data: Broken pipe", daemonLost, fault.Unreachable},
		{system, "Failed to connect socket to '/run/libvirt/virtstoraged-sock': No such file or directory", daemonLost, fault.Unreachable},
		{system, "Failed to connect socket to '/run/libvirt/virtstoraged-sock': Permission denied", accessDenied, fault.Denied},
		{internal, "cannot destroy 'tank/a': dataset is busy", deviceHeld, fault.Busy},
		{internal, "Child process (lvchange -aln /dev/vg/a) unexpected exit status 5: Logical volume vg/a in use.", deviceHeld, fault.Busy},
		{internal, "cannot destroy 'tank/a': volume has children", hasSnapshots, fault.Conflict},
		{internal, "pool 'default' has asynchronous jobs running.", hostBusy, fault.Busy},
		{golibvirt.ErrNoStorageVol, "no storage vol with matching name 'a'", volumeUnlisted, fault.NotReady},
		{internal, "cannot create 'tank/a': dataset already exists", volumeExists, fault.Failed},
		{internal, `process exited while connecting to monitor: Failed to get shared "write" lock`, fileLocked, fault.Busy},
		{golibvirt.ErrOperationFailed, "domain 'a' already exists with uuid 1", inTheWay, fault.Conflict},
	} {
		err := golibvirt.Error{Code: uint32(c.code), Message: c.message}
		if kind, class := kindOf(err), explainRefusal(err).Class; kind != c.kind || class != c.class {
			t.Errorf("%q: got kind %d and class %s, want %d and %s", c.message, kind, class, c.kind, c.class)
		}
	}
}

func TestSnapshotsAreNamedWithTheWayOut(t *testing.T) {
	err := explainRefusal(golibvirt.Error{Message: "Child process (zfs destroy tank/a) unexpected exit status 1: " +
		"cannot destroy 'tank/a': volume has children\nuse '-r' to destroy the following datasets:\ntank/a@one\ntank/a@two\n"})
	if !strings.HasSuffix(err.Error(), ": tank/a@one, tank/a@two") || !strings.Contains(err.Hint, "zfs destroy") {
		t.Errorf("got %q, with the hint %q", err, err.Hint)
	}
}
