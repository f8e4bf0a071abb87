package vms

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/engine"
	"github.com/holdfast-vm/holdfast/test/harness"
)

// site is a host and a user who reaches it through a proxy. It serves one run at a time.
type site struct {
	*checker
	proxy *harness.Proxy
	user  *harness.User
	// holds is the state that the last run left the host in, so that the next can go on from there.
	holds  *machine
	mounts string
}

func newSite(t *testing.T) *site {
	t.Helper()
	lab := harness.NewLab(t)
	s := &site{checker: newChecker(t, lab), proxy: lab.NewProxy()}
	s.user = s.newUser(t, s.proxy.URI)
	s.mounts = s.readMounts(t)
	return s
}

func (s *site) newUser(t *testing.T, uri string) *harness.User {
	t.Helper()
	user := s.lab.NewUser()
	user.Setenv("LIBVIRT_DEFAULT_URI", uri)
	user.Setenv("TMPDIR", user.Path("tmp"))
	harness.Check(t, os.Mkdir(user.Path("tmp"), 0o700))
	writeQCOW2(t, user.Path("guest.qcow2"), s.image)
	return user
}

// trial is one run's use of a site.
type trial struct {
	*site
	t    *testing.T
	user *harness.User
	// before and after are the earlier state and the declared one.
	before, after *machine
	identity      string
}

// begin brings the host to the earlier state.
func (s *site) begin(t *testing.T, before, after *machine) *trial {
	t.Helper()
	r := &trial{site: s, t: t, user: s.user.In(t), before: before, after: after}
	t.Cleanup(func() {
		r.disarm()
		if t.Failed() {
			r.wipe()
		}
	})
	if s.holds.fleetFile() != before.fleetFile() {
		r.start(r.user, nil).Wait().Expect(0)
		if before != nil {
			r.start(r.user, before).Wait().Expect(0)
		}
		s.holds = before
	}
	if before != nil {
		vm := readDomains(t, s.lab, []string{vmName})[0]
		r.identity = census{domains: []domain{vm}}.identity()
		r.writeAsGuest(vm, before)
	}
	return r
}

func (r *trial) writeAsGuest(vm domain, m *machine) {
	r.t.Helper()
	for _, attached := range vm.Drives {
		if d, _ := m.disk(attached.Serial); d.used {
			write := fmt.Sprintf("write -P %d %d %d", guestDataByte, guestDataAt, guestDataLength)
			harness.Output(r.t, onHost(r.lab, attached.path(), "qemu-io", "-f", attached.Driver.Format, "-c", write, attached.path()))
		}
	}
}

func (r *trial) disarm() {
	r.proxy.Before(nil)
	r.proxy.After(nil)
	r.proxy.TakeCalls()
}

// start runs the command that leads to a state.
func (r *trial) start(user *harness.User, to *machine) *harness.Process {
	r.t.Helper()
	if to == nil {
		user.Write("fleet.yaml", full.fleetFile())
		return user.Start("destroy", "--yes", "--json")
	}
	user.Write("fleet.yaml", to.fleetFile())
	return user.Start("apply", "--allow-data-loss", "--json")
}

// allowance is what a fault excuses.
type allowance int

const (
	// mustFinish excuses nothing: the same run must reach the declared state.
	mustFinish allowance = iota
	// mayUndo also accepts the earlier state, and reported remains where the work cannot be undone.
	mayUndo
	// mayLeave accepts any remains that are reported.
	mayLeave
	// mayVanish accepts remains that nobody was left to report.
	mayVanish
)

// judge checks what a faulted command left, then that the next one finishes the work.
func (r *trial) judge(outcome harness.Outcome, allowed allowance) ending {
	r.t.Helper()
	r.awaitIdle(r.user)
	r.disarm()
	if outcome.Code == 0 {
		r.confirm(r.after, outcome)
		return finished
	}
	if allowed == mustFinish {
		r.t.Fatalf("the fault passes, yet the work failed: %s", outcome)
	}
	left, end := r.inspect(r.t), undone
	if found := left.harm(r.before, r.after); len(found) > 0 {
		r.t.Fatalf("%s\nafter %s", found, outcome)
	}
	if found := left.exactly(r.before); len(found) > 0 {
		end = leftForNextRun
		started := left.domain(vmName) != nil && r.after != nil && r.after.running
		switch {
		case allowed == mayVanish, len(left.exactly(r.after)) == 0 && outcome.Resource(vmName).Status != fleet.Undone:
		case allowed == mayUndo && r.before == nil && !started:
			r.t.Fatalf("the creation was not undone:%s\nafter %s", found, outcome)
		case outcome.Resource(vmName).Status != fleet.Failed || len(outcome.Resource(vmName).Remains) == 0:
			r.t.Fatalf("the report does not say what remains:%s\nafter %s", found, outcome)
		}
	}
	// What a creation left must give way to a destroy as well as to an apply.
	next := r.after
	if end == leftForNextRun && r.before == nil && chance(r.t.Name()+"/next").IntN(2) == 0 {
		next = nil
	}
	r.finish(next, outcome)
	return end
}

// finish runs the next command, which meets no fault.
func (r *trial) finish(to *machine, faulted harness.Outcome) {
	r.t.Helper()
	if next := r.start(r.user, to).Wait(); next.Code != 0 {
		r.t.Fatalf("the next run failed: %s\nafter %s", next, faulted)
	}
	r.awaitIdle(r.user)
	r.confirm(to, faulted)
}

// confirm checks that the host is in a state, that holdfast agrees, and that nothing is left lying about.
func (r *trial) confirm(m *machine, faulted harness.Outcome) {
	r.t.Helper()
	now := r.inspect(r.t)
	found := slices.Concat(now.exactly(m), r.litter(now.census))
	if m != nil && r.identity != "" && now.identity() != r.identity {
		found.add("lost identity", "%s became %s", r.identity, now.identity())
	}
	if len(found) > 0 {
		r.t.Fatalf("in the end:%s\nafter %s", found, faulted)
	}
	if m != nil {
		r.user.Run("plan", "--exit-code").Expect(0)
	}
	r.holds = m
}

// awaitIdle waits for work that outlives its command.
func (r *trial) awaitIdle(user *harness.User) {
	r.t.Helper()
	harness.Eventually(r.t, "the engine to have no work", func() bool {
		status, err := engine.Dir(user.State).Status(r.t.Context())
		return errors.Is(err, engine.ErrNotRunning) || err == nil && status.Workflows == 0
	})
}

// litter returns the processes, mounts and temporary files that should be gone.
func (r *trial) litter(host census) (found findings) {
	if now := r.readMounts(r.t); now != r.mounts {
		found.add("litter", "the mounts were\n%s\nand are\n%s", r.mounts, now)
	}
	_ = filepath.WalkDir(r.user.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (filepath.Dir(path) == r.user.Path("tmp") || strings.HasSuffix(path, ".partial") || strings.HasPrefix(entry.Name(), ".")) {
			found.add("litter", "the file %s", path)
		}
		return nil
	})
	wantGuests := 0
	if vm := host.domain(vmName); vm != nil && vm.running {
		wantGuests = 1
	}
	// A process that has been told to end may take a moment.
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		strays, guests := r.processes()
		if len(strays) == 0 && guests == wantGuests {
			return found
		}
		if time.Now().After(deadline) {
			found.add("litter", "%d guests run, and these processes: %q", guests, strays)
			return found
		}
	}
}

// processes returns the user's processes other than the engine, and the number of the lab's guests.
func (r *trial) processes() (strays []string, guests int) {
	namespace, _ := os.Readlink(r.keeper(r.t) + "/ns/net")
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range all {
		if its, _ := os.Readlink(process + "/ns/net"); its != namespace || process == fmt.Sprint("/proc/", r.user.EnginePID()) {
			continue
		}
		command, _ := os.ReadFile(process + "/cmdline")
		environ, _ := os.ReadFile(process + "/environ")
		if strings.Contains(string(command), "\x00guest=") {
			guests++
		} else if slices.Contains(strings.Split(string(environ), "\x00"), "HOME="+r.user.Dir) {
			strays = append(strays, string(command))
		}
	}
	return strays, guests
}

// keeper is the /proc directory of the process that holds the lab's namespaces.
func (s *site) keeper(t testing.TB) string {
	t.Helper()
	pid, err := os.ReadFile(filepath.Join(s.lab.Dir, "keeper.pid"))
	harness.Check(t, err)
	return "/proc/" + strings.TrimSpace(string(pid))
}

// readMounts leaves out the mounts that the lab inherited from other tests, which come and go.
func (s *site) readMounts(t testing.TB) string {
	t.Helper()
	table, err := os.ReadFile(s.keeper(t) + "/mounts")
	harness.Check(t, err)
	var points []string
	for line := range strings.Lines(string(table)) {
		if point := strings.Fields(line)[1]; strings.HasPrefix(point, s.user.Dir) || !strings.HasPrefix(point, "/tmp/") {
			points = append(points, point)
		}
	}
	return strings.Join(points, " ")
}

// wipe empties the site after a violation, so that it causes no others.
func (r *trial) wipe() {
	if log, err := os.ReadFile(filepath.Join(r.user.State, engine.LogFile)); err == nil {
		r.t.Logf("end of the engine's log:\n%s", log[max(0, len(log)-2000):])
	}
	r.user.KillEngine()
	databases, _ := filepath.Glob(filepath.Join(r.user.State, engine.DatabaseFile+"*"))
	for _, file := range databases {
		harness.Check(r.t, os.Remove(file))
	}
	r.proxy.CutAll()
	r.holds = nil
	_, _ = r.lab.TryVirsh("destroy web; undefine --nvram web")
	left := r.inspect(r.t)
	for _, path := range left.volumes {
		if !slices.Contains(strangerVolumes, filepath.Base(path)) {
			virsh(r.t, r.lab, "vol-delete "+path)
		}
	}
	for _, reserved := range left.reservations {
		if reserved.Address != strangerAddress {
			virsh(r.t, r.lab, fmt.Sprintf(`net-update default delete ip-dhcp-host "<host mac='%s'/>" --live --config`, reserved.MAC))
		}
	}
}
