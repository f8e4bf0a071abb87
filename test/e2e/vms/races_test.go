package vms

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

func TestUploadWaitsForLateDeviceLink(t *testing.T) {
	s := newSite(t)
	convert(t, s.user.Path("guest.qcow2"), s.user.Path("guest.raw"), "-O", "raw")
	file := example(t, "late-zvol.yaml")
	for _, delay := range []string{"0", "2", "10"} {
		s.SetZvolDelay(delay)
		address := s.apply(file).Resource("foo").Addresses[0]
		equal(t, "sectors in the guest", s.Shell(address, "cat /sys/block/vda/size"), fmt.Sprint(10240*mib/512))
		s.destroy()
	}
	retried := 0
	for _, history := range s.user.Histories("vm/local/foo") {
		for _, step := range history.Steps() {
			if step.Name == "AwaitDevicePath" && step.Attempts > 1 && strings.Contains(step.LastFailure, "waiting for /dev/zvol/rpool/vms/foo_main") {
				retried++
			}
		}
	}
	if retried < 2 {
		t.Errorf("AwaitDevicePath was retried in %d histories, want the two late ones", retried)
	}
}

func TestDeviceLinkThatNeverComesLeavesAnEmptyPool(t *testing.T) {
	s := newSite(t)
	s.user.Link("guest.raw", s.user.Path("idle.raw"))
	s.SetZvolDelay("never")
	outcome := s.run(example(t, "late-zvol.yaml"), "apply").Expect(1, "to appear", "gave up", "udev")
	equal(t, "status", outcome.Resource("foo").Status, "undone")
	s.expectEmpty()
}

func TestTenGuestsEachGetTheirOwnISO(t *testing.T) {
	s := newSite(t)
	report := s.apply(example(t, "many-cloud-init-isos.yaml")).Report()
	equal(t, "VMs", len(report.Resources), 10)
	for _, vm := range report.Resources {
		seen := s.Shell(vm.Addresses[0], "load-cdrom; mkdir /m; until mount -t iso9660 -o ro /dev/sr0 /m 2>/dev/null; do sleep 1; done; cat /m/user-data")
		if !strings.Contains(seen, `hostname: "`+vm.Name+`"`) {
			t.Errorf("%s reads %q", vm.Name, seen)
		}
	}
	equal(t, "bases", len(s.bases()), 1)
	s.destroy()
}

const fiftyStopped = `
vms:
  node:
    count: 50
    state: stopped
    disks: [{name: root, image: ./idle.raw}]
    cloud_init: {user_data: "#cloud-config\nhostname: {{name}}"}
`

func (s *site) createAndDestroyFifty() {
	s.t.Helper()
	s.apply(fiftyStopped, "--parallel", "50")
	isos := slices.DeleteFunc(s.Volumes("default"), func(name string) bool { return !strings.Contains(name, "_cidata") })
	equal(s.t, "ISOs", len(isos), 50)
	for _, iso := range isos {
		name, _, _ := strings.Cut(iso, "_")
		equal(s.t, iso, harness.Output(s.t, exec.Command("isoinfo", "-x", "/user-data;1", "-i", s.inPool(iso))), "#cloud-config\nhostname: "+name)
	}
	equal(s.t, "bases", len(s.bases()), 1)
	s.destroy()
}

func TestFiftyISOsWhileThePoolIsRefreshedWithoutPause(t *testing.T) {
	s := newSite(t)
	ctx, stop := context.WithCancel(t.Context())
	var refresher sync.WaitGroup
	refresher.Go(func() {
		for ctx.Err() == nil {
			_ = exec.CommandContext(ctx, "virsh", "-q", "-c", s.URI, strings.Repeat("pool-refresh default; ", 2000)).Run()
		}
	})
	defer refresher.Wait()
	defer stop()
	for range 5 {
		s.createAndDestroyFifty()
	}
}

func TestFiftyISOsWhileVolumesSeemGoneAndThePoolBusy(t *testing.T) {
	s := newSite(t)
	var mutex sync.Mutex
	luck, injected := rand.New(rand.NewPCG(1, 2)), map[harness.Proc]int{}
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		mutex.Lock()
		defer mutex.Unlock()
		switch {
		case packet.Stream || luck.IntN(4) > 0:
			return harness.Pass
		case packet.Proc == "StoragePoolRefresh":
			injected[packet.Proc]++
			return harness.Fail(1, "internal error: pool 'default' has asynchronous jobs running.")
		case strings.HasPrefix(string(packet.Proc), "StorageVol") && packet.Proc != "StorageVolCreateXML":
			injected[packet.Proc]++
			return harness.Fail(50, "Storage volume not found: no storage vol with matching name")
		}
		return harness.Pass
	})
	for range 5 {
		s.createAndDestroyFifty()
	}
	for _, proc := range []harness.Proc{"StoragePoolRefresh", "StorageVolGetInfoFlags", "StorageVolGetPath", "StorageVolUpload", "StorageVolDownload", "StorageVolDelete"} {
		if injected[proc] == 0 {
			t.Errorf("no error was injected into %s", proc)
		}
	}
}

func TestEngineKilledMidUploadEndsWithTheExactDisk(t *testing.T) {
	s := newSite(t)
	for _, disk := range []string{"clone: overlay", "clone: copy", "pool: zfs-vms"} {
		s.user.Write("fleet.yaml", "vms: {web: {state: stopped, disks: [{name: root, image: ./guest.qcow2, "+disk+"}]}}")
		reached, release := s.holdUpload()
		s.user.Run("apply", "--detach").Expect(0)
		<-reached
		s.user.KillEngine()
		release()
		s.user.Run("apply").Expect(0)
		s.expectImage("web", "root", "guest.qcow2")
		if volumes := slices.Concat(s.Volumes("default"), s.Volumes("zfs-vms")); len(volumes) != 1+2*len(s.bases()) || len(s.bases()) > 1 {
			t.Errorf("with %s the pools hold %q", disk, volumes)
		}
		s.destroy()
	}
}

func TestCtrlCLeavesNothingOfUnfinishedVMs(t *testing.T) {
	s := newSite(t)
	for _, disk := range []string{"clone: overlay", "clone: copy"} {
		s.user.Write("fleet.yaml", "vms: {web: {count: 3, disks: [{name: root, image: ./guest.qcow2, "+disk+"}, {name: late, pool: zfs-vms, size: 8}]}}")
		s.SetZvolDelay("never")
		reached, release := s.holdUpload()
		apply := s.user.Start("apply")
		<-reached
		apply.Signal(os.Interrupt)
		apply.Wait().Expect(130, "undone")
		release()
		s.expectEmpty()
	}
}

func TestCancellingOneVMKeepsTheUploadForAnother(t *testing.T) {
	s := newSite(t)
	const vm = "{state: stopped, disks: [{name: root, image: ./guest.qcow2}]}"
	s.user.Write("first.yaml", "fleet: first\nvms: {a: "+vm+"}")
	s.user.Write("second.yaml", "fleet: second\nvms: {b: "+vm+"}")
	reached, release := s.holdUpload()
	first := s.user.Start("apply", "-f", "first.yaml")
	<-reached
	second := s.user.Start("apply", "-f", "second.yaml")
	second.Await("the second claim", func() bool { return slices.Contains(s.Domains(), "b") })
	first.Signal(os.Interrupt)
	first.Wait().Expect(130)
	release()
	second.Wait().Expect(0)
	s.expectImage("b", "root", "guest.qcow2")
	equal(t, "uploads", s.uploads(), 1)
}
