package recovery

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// fault is what happens at a call. A kill comes some milliseconds after the daemon has been given the call.
type fault string

const (
	cutBefore    fault = "cut-before"
	cutAfter     fault = "cut-after"
	killEngine   fault = "kill-engine"
	killLibvirtd fault = "kill-libvirtd"
	killQEMU     fault = "kill-qemu"
)

var faults = []fault{killLibvirtd, cutAfter, killQEMU, killEngine, cutBefore}

// operation is a command to strike at.
type operation struct {
	name string
	// command makes what the operation needs, and returns its arguments.
	command func(*site) []string
	// settle finds whether the command took effect, which it must have if it exited 0, and puts that into the model.
	// The disks held before at its start, and may have been written to since.
	settle func(s *site, outcome harness.Outcome, before disks)
	// replaces is set if it throws away what is written during it.
	replaces bool
}

func (s *site) anySnapshot() string {
	if len(s.snapshots) == 0 {
		s.snapshot("made")
	}
	return slices.Sorted(maps.Keys(s.snapshots))[0]
}

func (s *site) anyBackup() string {
	if len(s.backups) == 0 {
		s.backUp()
	}
	return slices.Sorted(maps.Keys(s.backups))[0]
}

// oneInstant checks that what was captured is all of the disks at one time.
func (s *site) oneInstant(captured, before disks) disks {
	s.t.Helper()
	if !captured.equal(before) && !captured.equal(s.now) {
		s.t.Fatal("what was captured is not what the disks held at any time")
	}
	return captured
}

func (s *site) settleReplaced(outcome harness.Outcome, wanted disks) {
	if outcome.Code == 0 || s.stored(s.domain("--inactive")).equal(wanted) {
		s.now = wanted.clone()
	}
}

var (
	snapshotNames atomic.Int32

	create = operation{name: "create", command: func(s *site) []string {
		if len(s.snapshots) > 2 {
			s.delete(s.anySnapshot())
		}
		return []string{"snapshot", "create", "a", fmt.Sprintf("s%04d", snapshotNames.Add(1))}
	}, settle: func(s *site, outcome harness.Outcome, before disks) {
		had := len(s.snapshots)
		for name, captured := range s.storedSnapshots(s.markOf(s.domain("--inactive"))) {
			if s.snapshots[name] == nil {
				s.snapshots[name] = s.oneInstant(captured, before)
			}
		}
		equal(s.t, "there is a new snapshot", len(s.snapshots) > had, outcome.Code == 0)
	}}
	remove = operation{name: "delete", command: func(s *site) []string {
		return []string{"snapshot", "delete", "a", s.anySnapshot()}
	}, settle: func(s *site, outcome harness.Outcome, _ disks) {
		if name := s.anySnapshot(); outcome.Code == 0 || s.storedSnapshots(s.markOf(s.domain("--inactive")))[name] == nil {
			delete(s.snapshots, name)
		}
	}}
	revert = operation{name: "revert", replaces: true, command: func(s *site) []string {
		return []string{"snapshot", "revert", "a", s.anySnapshot(), "--allow-data-loss"}
	}, settle: func(s *site, outcome harness.Outcome, _ disks) {
		s.settleReplaced(outcome, s.snapshots[s.anySnapshot()])
	}}
	backUp = operation{name: "backup", command: func(s *site) []string {
		if s.anyBackup(); len(s.backups) > 4 {
			// Starting afresh keeps the chains in the store, and so the checks, short.
			harness.Check(s.t, os.RemoveAll(s.user.Path("store")))
			clear(s.backups)
		}
		return []string{"backup", "create", "a"}
	}, settle: func(s *site, outcome harness.Outcome, before disks) {
		had := len(s.backups)
		manifests, err := filepath.Glob(s.user.Path("store/backups/default/a/*.json"))
		harness.Check(s.t, err)
		for _, manifest := range manifests {
			if id := strings.TrimSuffix(filepath.Base(manifest), ".json"); s.backups[id] == nil {
				s.backups[id] = s.oneInstant(s.byHand(id), before)
			}
		}
		equal(s.t, "there is a new backup", len(s.backups) > had, outcome.Code == 0)
	}}
	restore = operation{name: "restore", replaces: true, command: func(s *site) []string {
		return []string{"backup", "restore", "a", s.anyBackup(), "--allow-data-loss"}
	}, settle: func(s *site, outcome harness.Outcome, _ disks) { s.settleReplaced(outcome, s.backups[s.anyBackup()]) }}
)

// TestFaultsLoseNothing strikes at each call that changes the host or reads a volume. Without HOLDFAST_LONG it strikes at a few.
func TestFaultsLoseNothing(t *testing.T) {
	for name, round := range map[string]struct {
		state      string
		operations []operation
	}{
		"snapshots": {"running", []operation{create, revert, remove}},
		"stopped":   {"stopped", []operation{create, remove}},
		"backups":   {"running", []operation{backUp}},
		"restores":  {"running", []operation{restore}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.state = round.state
			s.apply()
			// Each operation leaves what the next one needs, so that nearly every command is a fault run.
			left, misses := slices.Clone(round.operations), map[string]int{}
			for run := 0; len(left) > 0; run++ {
				call, how := strikeOf(run)
				left = slices.DeleteFunc(left, func(op operation) bool {
					if s.faultRun(op, call, how) {
						misses[op.name] = 0
						return false
					}
					// How many calls an operation makes depends on what there is to merge.
					misses[op.name]++
					return !harness.Long() || misses[op.name] == 3
				})
			}
			s.run("apply").Expect(0)
			s.destroy()
		})
	}
}

// strikeOf gives each call in turn the next few faults. HOLDFAST_FAULTS says how many of the five, HOLDFAST_SEED which
// come first, and HOLDFAST_FIRST_CALL where to begin.
func strikeOf(run int) (call int, how fault) {
	how = faults[(run+setting("HOLDFAST_SEED", 1)-1)%len(faults)]
	if !harness.Long() {
		const stride = 11
		return 3 + run*stride, how
	}
	return setting("HOLDFAST_FIRST_CALL", 0) + run/setting("HOLDFAST_FAULTS", len(faults)), how
}

func isStruck(packet harness.Packet) bool {
	return !packet.Stream && (packet.Proc.Writes() || packet.Proc == "StorageVolDownload") && !packet.FlushesDefinition()
}

// faultRun reports whether the operation made so many calls.
func (s *site) faultRun(op operation, call int, how fault) (struck bool) {
	s.t.Helper()
	args := op.command(s)
	s.write()
	before := s.now.clone()
	var calls atomic.Int32
	reached, verdict := make(chan harness.Packet), make(chan harness.Verdict)
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		if !isStruck(packet) || int(calls.Add(1))-1 != call {
			return harness.Pass
		}
		reached <- packet
		return <-verdict
	})
	s.user.Write("fleet.yaml", s.file())
	command := s.user.Start(append(args, "--json")...)
	var at harness.Packet
	select {
	case at = <-reached:
		if struck = true; !op.replaces && s.state == "running" {
			s.write()
		}
		s.strike(how, at, verdict)
	case <-command.Done():
	}
	outcome := command.Wait()
	s.proxy.Before(nil)
	s.proxy.After(nil)
	s.proxy.TakeCalls()
	if struck {
		s.t.Logf("fault run: %s %s %s at call %d %s: exit %d %s", s.state, op.name, how, call, at.Proc, outcome.Code, outcome.Report().Error)
	} else {
		outcome.Expect(0)
	}

	op.settle(s, outcome, before)
	// A guest whose writes go to a file that its definition does not name loses them only now.
	if s.state == "running" {
		s.write()
		if isRunning(s.domain()) {
			s.Virsh("destroy", "a")
		}
		s.Virsh("start", "a")
	}
	if outcome.Code != 0 || strings.Contains(outcome.Stdout, lostMerge) {
		s.checkData(s.domain("--inactive"))
		s.apply()
	}
	s.check()
	return struck
}

func (s *site) strike(how fault, at harness.Packet, verdict chan<- harness.Verdict) {
	switch how {
	case cutBefore:
		verdict <- harness.Cut
		return
	case cutAfter:
		var cut atomic.Bool
		s.proxy.After(func(packet harness.Packet) harness.Verdict {
			if packet.Proc == at.Proc && !cut.Swap(true) {
				return harness.Cut
			}
			return harness.Pass
		})
		verdict <- harness.Pass
		return
	}
	verdict <- harness.Pass
	time.Sleep(time.Duration(s.random.IntN(20_000)) * time.Microsecond)
	switch how {
	case killEngine:
		s.user.KillEngine()
	case killLibvirtd:
		s.KillDaemon()
		s.StartDaemon()
	default:
		for _, pid := range s.qemus() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
			harness.Eventually(s.t, "libvirt to notice", func() bool { return !slices.Contains(s.recordedPIDs(), strconv.Itoa(pid)) })
		}
	}
}

func (s *site) recordedPIDs() []string {
	listed := harness.Output(s.t, s.Command("sh", "-c", `for file in /run/libvirt/qemu/*.pid; do [ "${file##*/}" = driver.pid ] || cat "$file" 2>/dev/null; echo; done`))
	return strings.Fields(listed)
}

// qemus returns the id of each QEMU that this lab's daemon has started: the guest's, and that of a merge.
func (s *site) qemus() (pids []int) {
	for _, text := range s.recordedPIDs() {
		pid, err := strconv.Atoi(text)
		harness.Check(s.t, err)
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(line), s.Dir) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// TestDaemonKilledInsideTheSnapshotCall kills it soon after QEMU has opened an overlay, to leave libvirt wrong about which file QEMU writes to.
func TestDaemonKilledInsideTheSnapshotCall(t *testing.T) {
	if !harness.Long() {
		t.Skip("set HOLDFAST_LONG")
	}
	s := newSite(t)
	s.state = "stopped"
	s.apply()
	for round := range 16 {
		s.Virsh("start", "a", "--paused")
		s.write()
		before, first := s.now.clone(), pathOf(s.domain().Devices.Disks[0])
		held, release := s.proxy.Hold("DomainSnapshotCreateXML")
		command := s.user.Start("snapshot", "create", "a", "one", "--json")
		command.Await("the snapshot call", held)
		overlay, qemu := pathOf(s.domain("--inactive").Devices.Disks[round%2]), s.qemus()[0]
		release()
		for !hasOpen(t, qemu, overlay) {
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(time.Duration(round*round) * 100 * time.Microsecond)
		s.KillDaemon()
		s.StartDaemon()
		outcome := command.Wait()
		create.settle(s, outcome, before)
		t.Logf("fault run: create %s inside the call: exit %d; QEMU has switched: %t; libvirt knows of a switch: %t", killLibvirtd, outcome.Code,
			strings.Contains(s.Virsh("qemu-monitor-command", "a", "--hmp", "info block"), overlay), pathOf(s.domain().Devices.Disks[0]) != first)
		s.write()
		s.Virsh("destroy", "a")
		s.check()
		if outcome.Code != 0 {
			s.snapshot("one")
		}
		s.delete("one")
	}
}

func hasOpen(t *testing.T, pid int, file string) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if len(descriptors) == 0 {
		t.Fatalf("the process %d has ended", pid)
	}
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor)
		return target == file
	})
}

func TestStoredDefinitionNamesTheOverlayBeforeQEMUDoes(t *testing.T) {
	s := newSite(t)
	s.apply()
	s.write()
	first := pathOf(s.domain().Devices.Disks[0])
	held, release := s.proxy.Hold("DomainSnapshotCreateXML")
	command := s.user.Start("snapshot", "create", "a", "one")
	command.Await("the snapshot call", held)
	if pathOf(s.domain("--inactive").Devices.Disks[0]) == first {
		t.Error("the stored definition still names the old top")
	}
	release()
	command.Wait().Expect(0)
	s.snapshots["one"] = s.now.clone()

	const internalError = 1
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		if packet.Proc == "DomainSnapshotCreateXML" {
			return harness.Fail(internalError, `unable to execute QEMU command 'blockdev-add': Failed to get "write" lock`)
		}
		return harness.Pass
	})
	s.run("snapshot", "create", "a", "two").Expect(1, "QEMU has opened them already", "Stop the VM and start it again")
	s.run("backup", "create", "a").Expect(1, "lost track of its overlays")
	s.run("plan").Expect(0, "a snapshot was cut off")
	s.user.Write("fleet.yaml", strings.ReplaceAll(s.file(), strconv.Itoa(diskBytes), strconv.Itoa(2*diskBytes)))
	s.user.Run("apply").Expect(2, "cannot grow")
	s.proxy.Before(nil)
	s.write()
	s.run("restart", "a").Expect(0)
	s.check()
	s.snapshot("two")
	s.check()
}

func TestNextRunFinishesAMergeWhoseEngineIsGone(t *testing.T) {
	s := newSite(t)
	s.state = "stopped"
	s.apply()
	s.write()
	s.snapshot("one")
	s.write()
	held, release := s.holdAfter("DomainBlockCommit")
	command := s.user.Start("snapshot", "delete", "a", "one")
	command.Await("the commit", held)
	if m := s.markOf(s.domain()); len(m.Snapshots) > 0 || m.Merge == nil {
		t.Errorf("a layer is written to while the mark is %+v", m)
	}
	command.Signal(syscall.SIGKILL)
	command.Wait()
	s.user.KillEngine()
	release()
	harness.Check(t, os.RemoveAll(s.user.State))

	delete(s.snapshots, "one")
	s.state = "running"
	s.run("plan").Expect(0, "an earlier run was cut off")
	s.apply()
	s.check()
	equal(t, "layers", s.layers("root"), 1)
}
