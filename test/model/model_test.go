package model

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

const sliceSteps, longSteps = 110, 2000

func setting(t *testing.T, name string, otherwise int) int {
	t.Helper()
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	harness.Check(t, err)
	return n
}

func (w *world) broke(rule string) bool {
	return slices.ContainsFunc(w.violations, func(v violation) bool { return v.rule == rule })
}

func (w *world) verdict(played script) string {
	var text strings.Builder
	for _, v := range w.violations {
		fmt.Fprintf(&text, "BROKEN: %s: %s\n", v.rule, v.detail)
	}
	fmt.Fprintf(&text, "HOLDFAST_SCRIPT='%s'\n%s", played, w.last)
	return text.String()
}

// shorten leaves out each step in turn, and keeps the script without it if that still breaks the rule.
// rapid's own shrinking would need hundreds of plays, each of which takes seconds.
func (r *rig) shorten(w *world, played script) (*world, script) {
	rule := w.violations[0].rule
	for i := len(played) - 2; i >= 0; i-- {
		if again, shorter := r.play(slices.Delete(slices.Clone(played), i, i+1)); again.broke(rule) {
			w, played = again, shorter
			i = min(i, len(played)-1)
		}
	}
	return w, played
}

func TestRandomSequences(t *testing.T) {
	r := newRig(t, harness.Binary(t))
	if text := os.Getenv("HOLDFAST_SCRIPT"); text != "" {
		r.verbose = true
		if w, played := r.play(parseScript(text)); len(w.violations) > 0 {
			t.Error(w.verdict(played))
		}
		return
	}
	wanted := sliceSteps
	if harness.Long() {
		wanted = longSteps
	}
	wanted = setting(t, "HOLDFAST_STEPS", wanted)
	steps, counts, exits, shortened := 0, map[string]int{}, map[int]int{}, map[string]bool{}
	for seed := setting(t, "HOLDFAST_SEED", 1); steps < wanted; seed++ {
		began := time.Now()
		w, played := r.play(scripts.Example(seed))
		steps += len(played)
		t.Logf("seed %d took %d steps, in %.1f s", seed, len(played), time.Since(began).Seconds())
		for _, s := range played {
			counts[s[0]]++
		}
		for code, n := range w.exits {
			exits[code] += n
		}
		if len(w.violations) == 0 {
			continue
		}
		if rule := w.violations[0].rule; !shortened[rule] && (harness.Long() || os.Getenv("HOLDFAST_SHORTEN") != "") {
			shortened[rule] = true
			w, played = r.shorten(w, played)
		}
		t.Errorf("seed %d:\n%s", seed, w.verdict(played))
	}
	t.Logf("%d steps: %v\ncommands by exit code: %v", steps, counts, exits)
	for _, a := range slices.Concat(edits, commands, strikes, handEdits) {
		if steps >= longSteps && counts[a.name] == 0 {
			t.Logf("the step %s never had anything to work on", a.name)
		}
	}
}

// Chance alone seldom follows a given hand edit with every kind of command.
func TestEachHandEditMeetsEachCommand(t *testing.T) {
	if !harness.Long() {
		t.Skip("`make chaos` runs it")
	}
	r := newRig(t, harness.Binary(t))
	for _, state := range []string{"stopped", "running"} {
		for _, edit := range handEdits {
			text := fmt.Sprintf("state db %s; count web 1; apply; %s db; plan; list; import; apply; restart-one db; rebuild-one db; memory db 96; apply; "+
				"image db b; data db 0; apply-with-consent; prune; destroy; plan", state, edit.name)
			t.Run(state+"/"+edit.name, func(t *testing.T) {
				w, played := r.play(parseScript(text))
				if len(w.violations) > 0 {
					t.Error(w.verdict(played))
				} else if !slices.ContainsFunc(played, func(s step) bool { return s[0] == edit.name }) {
					t.Skip("it cannot be done in this state")
				}
			})
		}
	}
}

// CI's slice is too short for chance to reach each of these.
func TestCommandsOnOneVMKeepTheirPromises(t *testing.T) {
	r := newRig(t, harness.Binary(t))
	for _, text := range []string{
		"state web running; apply; kill-engine 2; restart-one web; stop-one web-1; start-one web; start-one db; import; ctrl-c 4; rebuild-one web-1; rebuild-one db",
		"protect db true; apply; image web b; image db b; apply-with-consent-for web; apply-one web-1; rebuild-one db; remove-entry db; prune",
	} {
		if w, played := r.play(parseScript(text)); len(w.violations) > 0 || w.exits[0] < 2 {
			t.Errorf("the exit codes are %v\n%s", w.exits, w.verdict(played))
		}
	}
}

func TestMovedDiskThatIsGoneIsNoSuccess(t *testing.T) {
	r := newRig(t, harness.Binary(t))
	for _, move := range []string{"relocate-disk", "snapshot-external"} {
		if w, played := r.play(parseScript("apply; " + move + " db; rm-disk db; apply-with-consent; destroy")); len(w.violations) > 0 {
			t.Error(w.verdict(played))
		}
	}
}

func TestStartGivesUpOnADiskThatAnotherGuestHolds(t *testing.T) {
	r := newRig(t, harness.Binary(t))
	w, played := r.play(parseScript("apply; lend-disk-to-running db; state db running; snapshot-external db; apply-with-consent"))
	if len(w.violations) > 0 || w.exits[1] != 1 {
		t.Errorf("the exit codes are %v\n%s", w.exits, w.verdict(played))
	}
}

// The release has these faults, so the rules must find them there. Today's holdfast must have none.
func TestRulesFindTheFaultsOfTheRelease(t *testing.T) {
	faults := []struct{ rule, script string }{
		{goesBackRule, "state web running; apply; memory web 32; apply"},
		{dataRule, "host db two; apply; prune"},
		{inUseRule, "apply; lend-disk-to-running db; destroy"},
		{foreignRule, "apply; snapshot-external db; destroy"},
	}
	r := newRig(t, harness.ReleaseBinary(t))
	for _, fault := range faults {
		if w, played := r.play(parseScript(fault.script)); !w.broke(fault.rule) {
			t.Errorf("the release does not break the rule that %s:\n%s", fault.rule, w.verdict(played))
		}
	}
	r.user.Run("engine", "stop").Expect(0)
	r.user.Binary = harness.Binary(t)
	for _, fault := range faults {
		if w, played := r.play(parseScript(fault.script)); len(w.violations) > 0 {
			t.Error(w.verdict(played))
		}
	}
}
