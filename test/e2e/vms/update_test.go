package vms

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
)

// idle is a fleet of one idle guest. Later keys win over the defaults.
func idle(entry string) string {
	return "fleet: f\ndefaults: {memory: 64, wait: none, disks: [{name: root, image: ./idle.raw}]}\nvms:\n  web: {" + entry + "}\n"
}

func TestLiveChangesNeedNoRestart(t *testing.T) {
	s := newSite(t)
	const tiny = "memory: 192, wait: address, restart: never, "
	address := s.apply(idle(tiny + `disks: [{name: root, image: ./guest.qcow2}], cloud_init: {user_data: "#!/bin/one"}`)).Resource("web").Addresses[0]
	boot := s.boot("web")
	result := s.apply(idle(tiny + `autostart: true, nics: [{}, {}], cloud_init: {user_data: "#!/bin/two"},
      disks: [{name: root, image: ./guest.qcow2, size: 48}, {name: data, size: 8}, {name: zvol, size: 9, pool: zfs-vms}, {name: more, image: ./idle.raw}]`)).Resource("web")
	for _, change := range result.Changes {
		equal(t, change.Field, change.How, fleet.Live)
	}
	if note := changeOf(t, result, "cloud_init").Note; !strings.Contains(note, "will not run again") {
		t.Errorf("the note on cloud_init is %q", note)
	}
	equal(t, "boot", s.boot("web"), boot)
	equal(t, "user-data", s.userData("web"), "#!/bin/two")
	equal(t, "volumes, with two bases and their markers", len(s.Volumes("default")), 4+2*2)
	harness.Eventually(t, "the guest to see its new devices", func() bool {
		return s.Shell(address, "echo $(ls /sys/class/net) $(cat /sys/block/vd*/size | sort -n)") == "eth0 eth1 lo 8192 16384 18432 98304"
	})
	s.refuse(idle(tiny+"cpus: 2"), "the change to cpus of web needs a restart")
	s.destroy()
}

func TestRestartKeepsIdentityAndOthersAdditions(t *testing.T) {
	s := newSite(t)
	s.apply(idle("firmware: uefi, force_stop: true, stop_timeout: 1s, memory: 128"))
	harness.WriteFile(t, s.inPool("theirs"), strings.Repeat("x", 4096), 0o644)
	s.Virsh("attach-disk", "web", s.inPool("theirs"), "vdb", "--config")
	s.Virsh("attach-interface", "web", "network", "default", "--mac", "52:54:00:aa:bb:cc", "--config")
	s.Virsh("metadata", "web", "urn:theirs", "--key", "theirs", "--set", "<note>mine</note>", "--config")
	s.Virsh("desc", "web", "--config", "described by hand")
	s.user.Run("plan", "--exit-code").Expect(0)
	identity := func() string {
		d := s.domain("web")
		return d.UUID + d.Devices.Interfaces[0].MAC.Address + s.drivePath("web", "root") + d.OS.NVRam.NVRam
	}
	before, nvram := identity(), filepath.Join(s.Dir, "lib/qemu/nvram/web_VARS.fd")
	variables, err := os.Stat(nvram)
	harness.Check(t, err)

	s.apply(idle("firmware: uefi, force_stop: true, stop_timeout: 1s, memory: 160, cpus: 2, disks: [{name: root, image: ./idle.raw}, {name: data, size: 8}]"))
	equal(t, "identity", identity(), before)
	equal(t, "memory", s.domain("web").Memory.Value, 160<<10)
	for _, addition := range []string{s.inPool("theirs"), "52:54:00:aa:bb:cc", ">mine<", "described by hand"} {
		if document := s.Virsh("dumpxml", "web"); !strings.Contains(document, addition) {
			t.Errorf("%s is gone from\n%s", addition, document)
		}
	}
	if now, err := os.Stat(nvram); err != nil || !os.SameFile(now, variables) {
		t.Errorf("the NVRAM was replaced (%v)", err)
	}

	s.apply(idle("force_stop: true, stop_timeout: 1s"), "--allow-data-loss")
	s.user.Run("destroy", "--yes").Expect(0)
	if _, err := os.Stat(nvram); err == nil {
		t.Error("the NVRAM is left")
	}
	equal(t, "volumes", fmt.Sprint(s.Volumes("default")), "[theirs]")
}

func TestChangeThatCannotStartLeavesTheOldDefinitionRunning(t *testing.T) {
	s := newSite(t)
	s.apply(idle("nics: [{address: 192.168.177.5}]"))
	// libvirt writes the mark with a prefix or without, by the call that set it.
	host := func() string {
		return strings.NewReplacer("holdfast:vm", "vm", ":holdfast=", "=", "<holdfast:", "<").Replace(s.Virsh("dumpxml", "web", "--inactive")) + fmt.Sprint(s.Volumes("default"))
	}
	before := host()
	outcome := s.run(idle("memory: 96, autostart: true, nics: [{bridge: nowhere0}], disks: [{name: root, image: ./idle.raw, size: 64}, {name: new, size: 8}]"), "apply")
	equal(t, "status", outcome.Expect(1, "nowhere0", "No such device").Resource("web").Status, fleet.Undone)
	equal(t, "state", s.Virsh("domstate", "web"), "running")
	equal(t, "definition and volumes", host(), before)
	s.run(idle("nics: [{address: 192.168.177.5}]"), "plan", "--exit-code").Expect(0)
}

func TestPowerIsCutOnlyIfTheFileAllows(t *testing.T) {
	s := newSite(t)
	// With nothing to boot, the firmware ignores the button.
	s.apply(idle("disks: []"))
	boot := s.boot("web")
	s.run(idle("disks: [], memory: 96, stop_timeout: 1s"), "apply").Expect(1, "did not shut down within 1s", "force_stop")
	equal(t, "boot", s.boot("web"), boot)
	s.apply(idle("disks: [], memory: 96, stop_timeout: 1s, force_stop: true")).Expect(0, "its power was cut")
	equal(t, "memory", s.domain("web").Memory.Value, 96<<10)
}

func TestStateGoesBothWays(t *testing.T) {
	s := newSite(t)
	s.apply(idle("state: stopped"))
	s.apply(idle("state: running"))
	s.Virsh("suspend", "web")
	s.apply(idle("state: running"))
	equal(t, "state", s.Virsh("domstate", "web"), "running")
	s.apply(idle("state: stopped, restart: never, memory: 96"))
	equal(t, "state", s.Virsh("domstate", "web", "--reason"), "shut off (shutdown)")
}

func TestDataLossNeedsConsent(t *testing.T) {
	s := newSite(t)
	both := idle("state: stopped, disks: [{name: root, image: ./idle.raw}, {name: data, size: 16}]") + "  db: {state: stopped}\n"
	s.apply(both)
	s.refuse(strings.Replace(both, "size: 16", "size: 8", 1), "cannot shrink from 16MiB to 8MiB")
	s.run(strings.Replace(both, "size: 16", "size: 8", 1), "apply", "--allow-data-loss").Expect(2)
	s.refuse(idle("state: stopped"), "the change to disks.data of web loses data", "--allow-data-loss")
	s.user.Run("plan").Expect(0, "DATA LOSS")

	// The image changes under both overlays, and only web is rebuilt.
	s.user.Write("old.raw", string(harness.IdleGuest(0, 3*mib, 4*mib)))
	s.user.Write("idle.raw", string(harness.IdleGuest(1, 3*mib, 4*mib)))
	s.refuse(both, "the change to disks.root of db loses data")
	s.apply(idle("state: stopped"), "--allow-data-loss")
	s.expectImage("web", "root", "idle.raw")
	s.expectImage("db", "root", "old.raw")

	s.user.Run("apply", "--prune").Expect(2, "--allow-data-loss")
	s.user.Run("plan", "--prune").Expect(0, "destroy", "db", "DATA LOSS")
	s.apply(idle("state: stopped"), "--prune", "--allow-data-loss")
	equal(t, "domains", fmt.Sprint(s.Domains()), "[web]")
	equal(t, "volumes", len(s.Volumes("default")), 3)
}

func TestDriftIsReportedAndRepaired(t *testing.T) {
	s := newSite(t)
	file := idle(`nics: [{address: 192.168.177.5}], cloud_init: {user_data: "#!/bin/true"}, disks: [{name: root, image: ./idle.raw}, {name: data, size: 8, format: raw}]`)
	s.apply(file)
	mac, data := s.domain("web").Devices.Interfaces[0].MAC.Address, s.drivePath("web", "data")
	for _, drift := range []struct {
		virsh, field string
		restart      bool
	}{
		{"autostart web", "autostart", false},
		{"setmaxmem web 128M --config", "memory", false},
		{"detach-disk web vdb --config", "disks.data", false},
		{"change-media web sda --eject --live --config --force", "cloud_init", false},
		{"vol-delete ISO", "cloud_init", false},
		{fmt.Sprintf(`net-update default delete ip-dhcp-host "<host mac='%s'/>" --live --config`, mac), "nics[0].address", false},
		{"destroy web", "state", false},
		{"destroy web; setvcpus web 2 --config --maximum; setvcpus web 2 --config; detach-interface web network --config; start web", "cpus", true},
	} {
		s.Virsh(strings.Replace(drift.virsh, "ISO", s.drivePath("web", "cidata.iso"), 1))
		planned := s.run(file, "plan", "--exit-code").Expect(3).Resource("web")
		changeOf(t, planned, drift.field)
		equal(t, "restart after "+drift.virsh, planned.Restart, drift.restart)
		s.apply(file)
		equal(t, "MAC and disk", s.domain("web").Devices.Interfaces[0].MAC.Address+s.drivePath("web", "data"), mac+data)
	}
	harness.Check(t, os.Truncate(data, mib))
	s.refuse(file, "the change to disks.data of web loses data")
	s.user.Run("plan").Expect(0, "cut short")
	s.apply(file, "--allow-data-loss")

	s.Virsh("snapshot-create-as", "web", "--disk-only", "--no-metadata", "--diskspec", "vdb,snapshot=no", "--diskspec", "vda,file="+s.inPool("snapshot"))
	equal(t, "a snapshot", changeOf(t, s.apply(strings.Replace(file, "memory: 64", "memory: 96", 1)).Resource("web"), "disks.root").How, fleet.NotApplied)
	equal(t, "the disk", s.drivePath("web", "root"), s.inPool("snapshot"))
}

func TestRollingRestartNeverHasTwoDown(t *testing.T) {
	s := newSite(t)
	const file = "vms: {web: {count: 5, memory: %d, disks: [{name: root, image: ./guest.qcow2}]}}"
	addresses := map[string]string{}
	for _, vm := range s.apply(fmt.Sprintf(file, 192)).Report().Resources {
		addresses[vm.Name] = vm.Addresses[0]
	}
	// When one is asked to stop, every other must be up far enough to have printed that it is.
	var stopped sync.Map
	var stops atomic.Int32
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		for name := range addresses {
			if packet.Proc != "DomainShutdownFlags" || packet.Mentions(name) {
				continue
			}
			console, _ := os.ReadFile(filepath.Join(s.Dir, "log/qemu", name+"-console.log"))
			state, _ := exec.Command("virsh", "-q", "-c", s.URI, "domstate", name).Output()
			if !strings.Contains(string(state), "running") || !strings.Contains(string(console), "udhcpc: broadcasting select") {
				t.Errorf("another guest is stopped while %s is %s with the console\n%s", name, state, console)
			}
		}
		if packet.Proc == "DomainShutdownFlags" {
			if _, again := stopped.LoadOrStore(string(packet.Args), true); !again {
				stops.Add(1)
			}
		}
		return harness.Pass
	})
	s.user.Write("fleet.yaml", fmt.Sprintf(file, 200))
	apply := s.user.Start("apply")
	apply.Await("the third stop", func() bool { return stops.Load() >= 3 })
	s.user.KillEngine()
	apply.Wait().Expect(0)
	equal(t, "stops", stops.Load(), 5)
	for name := range addresses {
		equal(t, name, s.domain(name).Memory.Value, 200<<10)
	}
}

func TestFirstFailureHaltsARollingRestart(t *testing.T) {
	s := newSite(t)
	s.apply(idle("count: 3"))
	boot := s.boot("web-3")
	outcome := s.run(idle("count: 3, memory: 96, wait: address, wait_timeout: 1s"), "apply").Expect(1)
	for name, status := range map[string]fleet.Status{"web-1": fleet.Failed, "web-2": fleet.Skipped, "web-3": fleet.Skipped} {
		equal(t, name, outcome.Resource(name).Status, status)
	}
	equal(t, "boot of web-3", s.boot("web-3"), boot)
}

func TestWaitGoesOnThroughAReboot(t *testing.T) {
	s := newSite(t)
	s.user.Write("fleet.yaml", idle("memory: 192, wait: ssh, disks: [{name: root, image: ./guest.qcow2}]"))
	apply := s.user.Start("apply")
	apply.AwaitOutput("waiting for SSH")
	address, boot := s.addressOf("web"), s.boot("web")
	s.Shell(address, "(sleep 1; reboot -f) >/dev/null 2>&1 </dev/null &")
	harness.Eventually(t, "the second boot", func() bool {
		console, _ := os.ReadFile(filepath.Join(s.Dir, "log/qemu/web-console.log"))
		return strings.Count(string(console), "ready") == 2
	})
	s.Shell(address, "nc -ll -p 22 -e echo SSH-2.0-banner >/dev/null 2>&1 </dev/null &")
	apply.Wait().Expect(0, address)
	equal(t, "boot", s.boot("web"), boot)
}
