package vms

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
)

const everyKindOfFile = `
vms:
  web:
    state: stopped
    autostart: %t
    disks:
      - {name: overlay, image: ./idle.raw}
      - {name: odd, image: ./odd.qcow2}
      - {name: copy, image: ./idle.raw, clone: copy}
      - {name: empty, size: 8}
      - {name: raw, image: ./idle.raw, clone: copy, format: raw, size: %d}
    cloud_init: {user_data: "#cloud-config\nhostname: web"}
`

func TestPowerCutAfterAnApplyLosesNothing(t *testing.T) {
	s := newSite(t)
	s.MountDisks()
	// The length of this file is no whole number of sectors.
	harness.Output(t, s.user.Command("qemu-img", "create", "-q", "-f", "qcow2", "odd.qcow2", "4M"))
	applyAndCut := func(file string) {
		t.Helper()
		s.run(file, "apply").Expect(0)
		s.CutPower()
		equal(t, "the action after the cut", s.run(file, "plan").Expect(0).Resource("web").Action, fleet.None)
	}

	applyAndCut(fmt.Sprintf(everyKindOfFile, false, 4))
	for serial, image := range map[string]string{"overlay": "idle.raw", "odd": "odd.qcow2", "copy": "idle.raw", "raw": "idle.raw", "empty": "odd.qcow2"} {
		s.expectImage("web", serial, image)
	}
	equal(t, "user-data", s.userData("web"), "#cloud-config\nhostname: web")

	applyAndCut(fmt.Sprintf(everyKindOfFile, false, 16))
	equal(t, "the grown disk's length", harness.Output(t, s.Command("stat", "-c", "%s", s.drivePath("web", "raw"))), fmt.Sprint(16*mib))

	// The host's boot must not start it, so its last change is to turn autostart off.
	s.run(fmt.Sprintf(everyKindOfFile, true, 16), "apply").Expect(0)
	harness.Output(t, s.Command("sync", "-f", "/etc/libvirt/qemu"))
	applyAndCut(fmt.Sprintf(everyKindOfFile, false, 16))
}

// A cut undoes the deletions that had not reached the disk. Any program's sync would
// flush them, so the test puts the files back itself while the daemon is down.
func TestPowerCutAtTheEndOfADestroyLeavesNothing(t *testing.T) {
	s := newSite(t)
	s.run("vms: {web: {state: stopped, disks: [{name: root, image: ./idle.raw}, {name: data, size: 8}]}}", "apply").Expect(0)
	before := s.user.Path("pool")
	harness.Output(t, s.Command("cp", "-a", s.inPool(""), before))
	destroy, cut := s.runUntil("DomainUndefineFlags", "destroy", "--yes")
	equal(t, "the volumes before the cut", len(s.Volumes("default")), 0)
	s.KillDaemon()
	harness.Output(t, s.Command("cp", "-a", "-T", before, s.inPool("")))
	s.StartDaemon()
	cut()
	destroy.Wait().Expect(0)
	s.Virsh("pool-refresh", "default")
	s.expectEmpty()
}

func TestEngineKilledDuringAFlushLeavesNoWrapper(t *testing.T) {
	s := newSite(t)
	for _, disk := range []string{"clone: overlay", "clone: copy"} {
		s.user.Write("fleet.yaml", "vms: {web: {state: stopped, disks: [{name: root, image: ./idle.raw, "+disk+"}]}}")
		apply, cut := s.runUntil("StorageVolResize", "apply")
		s.user.KillEngine()
		cut()
		apply.Wait()
		s.user.Run("apply").Expect(0)
		s.expectImage("web", "root", "idle.raw")
		if volumes := strings.Join(s.Volumes("default"), " "); strings.Contains(volumes, "flush") {
			t.Errorf("with %s the pool holds %s", disk, volumes)
		}
		s.destroy()
	}
}

// Another run may take an unfinished VM away, and its base, just before this one flushes the base.
func TestFlushOfAVolumeThatHasJustGoneLeavesNoWrapper(t *testing.T) {
	s := newSite(t)
	reached, released := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(reached)
		<-released
	})
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		if packet.Proc == "StorageVolCreateXML" && packet.Mentions("holdfast-flush-") {
			hold()
		}
		return harness.Pass
	})
	s.user.Write("fleet.yaml", "vms: {web: {state: stopped, disks: [{name: root, image: ./idle.raw}]}}")
	apply := s.user.Start("apply")
	select {
	case <-reached:
	case <-apply.Done():
		t.Fatalf("nothing was flushed: %s", apply.Wait())
	}
	for _, volume := range s.Volumes("default") {
		s.Virsh("vol-delete", volume, "default")
	}
	s.Virsh("undefine", "web")
	close(released)
	apply.Wait().Expect(1, "someone else has removed web")
	s.expectEmpty()
}

// runUntil starts a command, and returns when it first makes the call. The call is held until cut drops its connection.
func (s *site) runUntil(call harness.Proc, args ...string) (command *harness.Process, cut func()) {
	s.t.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	var first sync.Once
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		verdict := harness.Pass
		if packet.Proc == call {
			first.Do(func() {
				close(reached)
				<-released
				verdict = harness.Cut
			})
		}
		return verdict
	})
	command = s.user.Start(args...)
	select {
	case <-reached:
	case <-command.Done():
		s.t.Fatalf("%s was never called: %s", call, command.Wait())
	}
	return command, func() { close(released) }
}
