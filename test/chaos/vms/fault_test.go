package vms

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// fault is something that goes wrong while a call is held. It releases the call.
type fault struct {
	name    string
	allowed allowance
	// sides are those that the seed chooses from.
	sides []side
	// oneIn thins out the points of a fault whose runs are slow or alike.
	oneIn  int
	inject func(*strike, *rand.Rand)
}

var (
	early  = []side{beforeEffect}
	late   = []side{afterEffect}
	either = []side{beforeEffect, afterEffect}
)

var faults = []fault{
	{"kill-engine", mustFinish, either, 1, killEngine},
	{"kill-command", mustFinish, either, 4, killCommand},
	{"kill-libvirtd", mustFinish, either, 1, killDaemon},
	{"restart-libvirtd", mustFinish, either, 1, restartDaemon},
	{"freeze-libvirtd", mustFinish, early, 1, freezeDaemon},
	{"cut-before", mustFinish, early, 1, cut},
	{"cut-after", mustFinish, late, 1, cut},
	{"cancel", mayUndo, either, 1, cancel},
	{"fail-step", mayUndo, early, 1, failStep},
	{"fail-undo", mayLeave, early, 1, failUndo},
	{"terminate", mayVanish, either, 2, terminate},
	{"delete-state", mayVanish, either, 2, deleteState},
}

func upTo(luck *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(luck.Int64N(int64(longest)))
}

func cut(s *strike, _ *rand.Rand) { s.release(harness.Cut) }

// killEngine relies on the waiting command to start another.
func killEngine(s *strike, _ *rand.Rand) {
	if !s.user.KillEngine() {
		s.t.Fatal("no engine runs")
	}
	died := time.Now()
	resume := sync.OnceFunc(func() { tally.resumed(time.Since(died)) })
	s.fromNowOn(func(packet harness.Packet) harness.Verdict {
		if packet.Proc == "ConnectOpen" {
			resume()
		}
		return harness.Pass
	})
	s.release(harness.Pass)
}

// killCommand runs the command again, which joins the work or finds it done.
func killCommand(s *strike, _ *rand.Rand) {
	s.command.Signal(syscall.SIGKILL)
	s.command.Wait()
	s.command = s.start(s.user, s.after)
	s.release(harness.Pass)
}

// killDaemon gives a released call a moment, so that the daemon may die in the middle of it.
func killDaemon(s *strike, luck *rand.Rand) {
	s.release(harness.Pass)
	time.Sleep(upTo(luck, 20*time.Millisecond))
	s.lab.KillDaemon()
	s.lab.StartDaemon()
}

func restartDaemon(s *strike, _ *rand.Rand) {
	pid, err := os.ReadFile(filepath.Join(s.lab.Dir, "libvirtd.pid"))
	harness.Check(s.t, err)
	s.lab.SignalDaemon(syscall.SIGTERM)
	s.release(harness.Pass)
	harness.Eventually(s.t, "libvirtd to end", func() bool {
		_, err := os.Readlink("/proc/" + strings.TrimSpace(string(pid)) + "/exe")
		return err != nil
	})
	s.lab.KillDaemon()
	s.lab.StartDaemon()
}

func freezeDaemon(s *strike, luck *rand.Rand) {
	s.lab.SignalDaemon(syscall.SIGSTOP)
	s.release(harness.Pass)
	time.Sleep(upTo(luck, 3*time.Second))
	s.lab.SignalDaemon(syscall.SIGCONT)
}

// cancel presses Ctrl-C. The call goes on before or after the step has heard of it.
func cancel(s *strike, luck *rand.Rand) {
	s.command.Signal(os.Interrupt)
	s.command.AwaitOutput("Cancelling")
	time.Sleep(upTo(luck, 2*time.Second))
	s.release(harness.Pass)
}

// failStep refuses this call however often it is made, and no other.
func failStep(s *strike, _ *rand.Rand) {
	s.fromNowOn(func(packet harness.Packet) harness.Verdict {
		if sameCall(packet, s.packet) && packet.Stream == s.packet.Stream && !undoRepeats(packet) {
			return refusal
		}
		return harness.Pass
	})
	s.release(refusal)
}

// undoRepeats is true of the calls that an undo makes with the same arguments. To refuse those again would fail the undo too.
func undoRepeats(packet harness.Packet) bool {
	return packet.FlushesDefinition() || packet.Proc == "StorageVolDelete" && packet.Mentions("holdfast-flush-")
}

// failUndo refuses this call, lets up to two more through, and refuses every write after them.
func failUndo(s *strike, luck *rand.Rand) {
	var spared atomic.Int32
	spared.Store(luck.Int32N(3))
	s.fromNowOn(func(packet harness.Packet) harness.Verdict {
		if packet.Proc.Writes() && !packet.Stream && spared.Add(-1) < 0 {
			return refusal
		}
		return harness.Pass
	})
	s.release(refusal)
}

// terminate ends the VM's workflow as Temporal's UI does, with no undo.
func terminate(s *strike, _ *rand.Rand) {
	harness.Check(s.t, s.user.Temporal().TerminateWorkflow(s.t.Context(), "vm/local/"+vmName, "", "fault injection"))
	s.release(harness.Pass)
}

// deleteState leaves the engine running on files that are gone.
func deleteState(s *strike, _ *rand.Rand) {
	harness.Eventually(s.t, "the state directory to be gone", func() bool { return os.RemoveAll(s.user.State) == nil })
	s.release(harness.Pass)
}
