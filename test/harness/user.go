package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
)

// User runs holdfast with a home, a state directory and an engine of their own.
// Of the test's environment they get only PATH and GORACE.
type User struct {
	// Dir is their home and working directory.
	Dir string
	// State is HOLDFAST_STATE.
	State string
	// Binary is the holdfast that they run.
	Binary string

	t   testing.TB
	lab *Lab // nil outside
	env []string
}

// NewUser makes a user outside any lab, whose default libvirt host is a socket
// that does not exist. They reach labs by URI, but not their guests.
func NewUser(t testing.TB) *User {
	t.Helper()
	u := &User{Dir: Dir(t), Binary: Binary(t), t: t}
	u.State = u.Path("state")
	u.env = []string{
		"HOME=" + u.Dir, "LANG=C.UTF-8", "GORACE=" + os.Getenv("GORACE"),
		"PATH=" + u.Path("bin") + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin",
		"LIBVIRT_DEFAULT_URI=qemu+unix:///system?socket=" + u.Path("no-libvirt-sock"),
		"LIBGUESTFS_BACKEND=direct", "LIBGUESTFS_BACKEND_SETTINGS=force_tcg",
	}
	t.Cleanup(func() {
		logTail(t, filepath.Join(u.State, "engine.log"))
		u.KillEngine()
	})
	return u
}

// NewUser makes a user inside the lab's namespaces, whose default host is the lab.
// They reach its guests, but not the ports of the machine's loopback.
func (l *Lab) NewUser() *User {
	l.t.Helper()
	u := NewUser(l.t)
	u.lab = l
	u.Setenv("LIBVIRT_DEFAULT_URI", l.URI)
	return u
}

// In returns the same user for a subtest, to which failures are then reported.
func (u *User) In(t testing.TB) *User {
	same := *u
	same.t, same.env = t, slices.Clone(u.env)
	return &same
}

// Setenv sets a variable for the user's later commands.
func (u *User) Setenv(key, value string) { u.env = append(u.env, key+"="+value) }

// Path returns the path of a file in the user's home. Programs in Path("bin") come first on their PATH.
func (u *User) Path(name string) string { return filepath.Join(u.Dir, name) }

// Write writes a file in the user's home, and returns its path.
func (u *User) Write(name, content string) string {
	u.t.Helper()
	WriteFile(u.t, u.Path(name), content, 0o600)
	return u.Path(name)
}

// Link makes a file, such as a guest image or a program, appear in the user's home.
func (u *User) Link(name, target string) {
	u.t.Helper()
	Check(u.t, os.MkdirAll(filepath.Dir(u.Path(name)), 0o755))
	Check(u.t, os.Symlink(target, u.Path(name)))
}

// Command prepares any program to run as the user would run it.
func (u *User) Command(name string, args ...string) *exec.Cmd {
	line := slices.Concat([]string{"-i"}, u.env, []string{"HOLDFAST_STATE=" + u.State, name}, args)
	command := exec.Command(Checkout("test/lab/without-kvm"), append([]string{"env"}, line...)...)
	if u.lab != nil {
		command = u.lab.Command("env", line...)
	}
	command.Dir = u.Dir
	return command
}

// Start runs holdfast in the background.
func (u *User) Start(args ...string) *Process {
	u.t.Helper()
	return start(u.t, "holdfast "+strings.Join(args, " "), u.Command(u.Binary, args...))
}

// Run runs holdfast to its end, whatever its exit code.
func (u *User) Run(args ...string) Outcome {
	u.t.Helper()
	return u.Start(args...).Wait()
}

// JSON runs plan, apply or destroy with --json. It must succeed.
func (u *User) JSON(args ...string) fleet.Report {
	u.t.Helper()
	return u.Run(slices.Concat(args, []string{"--json"})...).Expect(0).Report()
}

// EnginePID is the id of the user's running engine, or 0.
func (u *User) EnginePID() int {
	pid, err := readPID(filepath.Join(u.State, "engine.pid"))
	if err != nil {
		return 0
	}
	// The file outlives a killed engine, and its id may be another process's by now.
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if err != nil || !slices.Contains(strings.Split(string(environ), "\x00"), "HOME="+u.Dir) {
		return 0
	}
	return pid
}

// KillEngine ends the user's engine with SIGKILL, and reports whether one was running.
func (u *User) KillEngine() bool {
	u.t.Helper()
	pid := u.EnginePID()
	if pid != 0 {
		kill(u.t, pid)
	}
	return pid != 0
}
