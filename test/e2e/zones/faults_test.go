package zones

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
	"github.com/holdfast-vm/holdfast/test/standin/smartos"
)

// fault strikes one call. Unless it may fail, the same run must finish the work.
type fault struct {
	mode    smartos.Mode
	mayFail bool
	// whileHeld runs while the call is held.
	whileHeld func(*site, *harness.Process)
}

func cancel(_ *site, command *harness.Process) {
	command.Signal(os.Interrupt)
	command.AwaitOutput("Cancelling")
}

func killEngine(s *site, _ *harness.Process) {
	s.take()
	s.user.KillEngine()
	// The held call outlives the engine, so the next attempt meets it still at work.
	harness.Eventually(s.t, "the next engine's first call", func() (called bool) {
		s.edit(func(state *smartos.State) { called = len(state.Calls) > 0 })
		return called
	})
}

func terminate(s *site, _ *harness.Process) {
	harness.Check(s.t, s.user.Temporal().TerminateWorkflow(s.t.Context(), "zone/smart1/bhyvetest", "", "fault injection"))
}

var faults = map[string]fault{
	"fail":         {smartos.Fail, true, nil},
	"lose-request": {smartos.LoseRequest, false, nil},
	"lose-reply":   {smartos.LoseReply, false, nil},
	"cancel":       {smartos.HoldBefore, true, cancel},
	"kill-before":  {smartos.HoldBefore, false, killEngine},
	"kill-after":   {smartos.HoldAfter, false, killEngine},
	"terminate":    {smartos.HoldAfter, true, terminate},
}

// work leads from one file to another. An empty file is no zone.
type work struct {
	name, before, after string
	disks               int
}

func TestFaultAtEveryCall(t *testing.T) {
	one, two := example(t, "bhyve-one-disk.yaml"), example(t, "bhyve-two-disks.yaml")
	native := strings.Replace(entry("reprovision: true", "brand: joyent, image_uuid: "+baseImage), "app:", "bhyvetest:", 1)
	// kvm has no guard of its own against a second disk.
	works := []work{{"add-disk-kvm", asKVM(one), asKVM(two), 2}}
	if harness.Long() {
		works = append(works, work{"add-disk-bhyve", one, two, 2}, work{"remove-disk", two, one, 1}, work{"create", "", two, 2}, work{"destroy", two, "", 0},
			work{"reprovision", native, strings.Replace(native, baseImage, newerImage, 1), 0})
	}
	for _, w := range works {
		t.Run(w.name, func(t *testing.T) {
			s := newSite(t)
			s.prepare(w)
			s.begin(w, w.after).Wait().Expect(0)
			_, calls := s.take()
			for _, name := range slices.Sorted(maps.Keys(faults)) {
				for n, call := range calls {
					t.Run(fmt.Sprintf("%s/%d-%s", name, n, call.Args[1]), func(t *testing.T) { s.in(t).strike(w, faults[name], n) })
				}
			}
		})
	}
}

func (s *site) prepare(w work) {
	s.edit(func(state *smartos.State) {
		state.Zones, state.Faults, state.Installed = map[string]smartos.Object{}, nil, state.Published
	})
	if w.before != "" {
		s.run(w.before, "apply").Expect(0)
	}
	s.take()
}

func (s *site) begin(w work, file string) *harness.Process {
	if file == "" {
		s.user.Write("fleet.yaml", w.before)
		return s.user.Start("destroy", "--yes")
	}
	s.user.Write("fleet.yaml", file)
	return s.user.Start("apply", "--allow-data-loss")
}

func (s *site) strike(w work, f fault, call int) {
	s.prepare(w)
	s.edit(func(state *smartos.State) { state.Faults = []smartos.Fault{{Skip: call, Mode: f.mode}} })
	command := s.begin(w, w.after)
	var events []string
	if f.whileHeld != nil {
		command.Await("the held call", func() bool { _, err := os.Stat(s.host.HeldFile()); return err == nil })
		s.edit(func(state *smartos.State) { events, state.Events = state.Events, nil })
		f.whileHeld(s, command)
		harness.Check(s.t, os.Remove(s.host.HeldFile()))
	}
	if outcome := command.Wait(); outcome.Code != 0 {
		// Only a start that is refused, or a workflow that is terminated, leaves the zone off for the next apply.
		down := len(s.zones()) == 1 && s.only().State != "running"
		if !f.mayFail || down && !strings.Contains(outcome.Stderr, "next apply starts it") && !strings.Contains(outcome.Stderr, "terminated") {
			s.t.Fatalf("the zones are %+v after %s", s.zones(), outcome)
		}
		s.begin(w, w.after).Wait().Expect(0)
	}
	later, _ := s.take()
	if all := strings.Join(events, " ") + " " + later; strings.Count(all, "create") > 1 || strings.Count(all, "reprovision") > 1 || !f.mayFail && strings.Count(all, "stop") > 1 {
		s.t.Errorf("the events are %q", all)
	}
	if w.after == "" {
		equal(s.t, "zones", len(s.zones()), 0)
		return
	}
	now := s.only()
	equal(s.t, "state, autoboot and disks", fmt.Sprint(now.State, now.Autoboot, len(now.Disks)), fmt.Sprint("running", true, w.disks))
	s.user.Run("plan", "--exit-code").Expect(0)
}
