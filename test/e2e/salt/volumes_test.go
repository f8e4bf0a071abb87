package salt

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
	"github.com/holdfast-vm/holdfast/test/standin/saltapi"
)

const mib = 1 << 20

func (s *site) expectTenVolumes(machine *saltapi.Machine) {
	s.t.Helper()
	file, err := os.ReadFile(harness.Checkout("examples/busy-salt-master.yaml"))
	harness.Check(s.t, err)
	s.user.Write("fleet.yaml", strings.Replace(string(file), "http://127.0.0.1:8000", s.master.URL, 1))
	volumes := s.user.JSON("apply").Resources
	equal(s.t, "volumes", len(volumes), 10)
	for _, volume := range volumes {
		equal(s.t, "size", volume.SizeBytes, 64*mib)
		equal(s.t, volume.Path, machine.Shell(fmt.Sprintf("echo $(blkid -p -o value -s UUID -s TYPE %[1]s) $(blockdev --getsize64 %[1]s)", volume.Path)),
			fmt.Sprint(volume.UUID, " ext4 ", 64*mib))
	}
	equal(s.t, "runs of mkfs", len(machine.Commands("mkfs")), 10)
	if peak := s.master.PeakCalls(); peak > 4 {
		s.t.Errorf("%d calls were in flight at once", peak)
	}
}

func TestTenVolumesWithHalfOfAllCallsFailing(t *testing.T) {
	s := newSite(t, saltapi.Options{})
	machine := s.master.AddMachine("worker-3")
	machine.SetLinkDelay("1")
	s.master.FailHalf(1)
	s.expectTenVolumes(machine)
}

func TestTenVolumesWithTheMasterStalledForAMinute(t *testing.T) {
	s := newSite(t, saltapi.Options{})
	machine := s.master.AddMachine("worker-3")
	var stall sync.Once
	s.master.Before(func(call saltapi.Call) saltapi.Verdict {
		if argv := call.Argv(); len(argv) > 4 && argv[4] == "format" {
			stall.Do(func() {
				s.master.Stall()
				time.AfterFunc(time.Minute, s.master.Resume)
			})
		}
		return saltapi.Pass
	})
	s.expectTenVolumes(machine)
	stall.Do(func() { t.Error("the master was never stalled") })
}

func TestVolumesLife(t *testing.T) {
	s := newSite(t, quick)
	machine := s.master.AddMachine("node")
	disk := machine.NewDisk(64 * mib)
	s.declare("logs: {minion: node, sparse_loop: {size: 300MiB}, filesystem: xfs}, bare: {minion: node, sparse_loop: {size: 8}, filesystem: none}, " +
		"raw: {minion: node, block_device: " + disk + "}")
	made := s.user.Run("apply", "--json").Expect(0)
	equal(t, "file system", machine.Shell("blkid -p -o value -s TYPE "+made.Resource("logs").Path), "xfs")
	equal(t, "size", made.Resource("bare").SizeBytes, 8*mib)
	s.user.Run("plan", "--exit-code").Expect(0)
	s.user.Run("list").Expect(0, "logs", "300 MiB")

	machine.Reboot()
	again := s.user.Run("apply", "--json").Expect(0).Resource("logs")
	equal(t, "after a reboot", fmt.Sprint(again.Action, again.UUID, len(machine.Loops())), fmt.Sprint(fleet.Update, made.Resource("logs").UUID, 2))
	equal(t, "runs of mkfs", len(machine.Commands("mkfs")), 2)

	s.user.Run("destroy", "--yes").Expect(0)
	equal(t, "files and loop devices", len(machine.Files())+len(machine.Loops()), 0)
	equal(t, "the raw device", machine.Shell("blkid -p -o value -s UUID "+disk), made.Resource("raw").UUID)
}

func TestDeviceThatHoldsSomethingIsRefusedAndUnchanged(t *testing.T) {
	s := newSite(t, quick)
	machine := s.master.AddMachine("node")
	for prepare, text := range map[string]string{"mkfs.ext4 -q": "ext4", "echo , | sfdisk -q --no-reread --no-tell-kernel": "partition table", "mkswap -q": "swap"} {
		disk := machine.NewDisk(16 * mib)
		before := machine.Shell(prepare + " " + disk + " 2>/dev/null; sha256sum " + disk)
		s.declare("data: {minion: node, block_device: " + disk + "}")
		s.user.Run("apply", "--allow-data-loss").Expect(2, text)
		s.user.Run("destroy", "--yes").Expect(0)
		equal(t, "the device", machine.Shell("sha256sum "+disk), before)
	}
}

// Each program that the minion runs is made to fail, and is held while the work is cancelled or the engine killed.
func TestFaultAtEveryCommand(t *testing.T) {
	s := newSite(t, quick)
	machine := s.master.AddMachine("node")
	s.declare("data: {minion: node, sparse_loop: {size: 8}}")
	for _, fault := range []string{"fail", "cancel", "kill"} {
		for _, program := range []string{"mv", "truncate", "mkfs", "losetup --find"} {
			t.Run(fault+"/"+program, func(t *testing.T) {
				user, seen, formats := s.user.In(t), len(machine.Commands(program)), len(machine.Commands("mkfs"))
				spoil := machine.Hold
				if fault == "fail" {
					spoil = machine.Break
				}
				mend, apply := spoil(program), user.Start("apply", "--json")
				apply.Await(program, func() bool { return len(machine.Commands(program)) > seen })
				switch fault {
				case "fail":
					apply.Wait()
				case "cancel":
					apply.Signal(os.Interrupt)
					apply.AwaitOutput("Cancelling")
				case "kill":
					user.KillEngine()
				}
				mend()
				result := apply.Wait().Resource("data")
				if left := machine.Files(); len(left) > 0 && result.Status != fleet.Done && len(result.Remains) == 0 {
					t.Errorf("%q is left, and the result is %+v", left, result)
				}
				if fault == "kill" {
					equal(t, "status and runs of mkfs", fmt.Sprint(result.Status, len(machine.Commands("mkfs"))-formats), fmt.Sprint(fleet.Done, 1))
				}
				user.Run("apply").Expect(0)
				equal(t, "files and loop devices", fmt.Sprint(len(machine.Files()), len(machine.Loops())), "2 1")
				user.Run("destroy", "--yes").Expect(0)
				equal(t, "files and loop devices", len(machine.Files())+len(machine.Loops()), 0)
			})
		}
	}
}
