package cli

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// terminal is a command on a pseudo-terminal.
type terminal struct {
	*os.File
	command *exec.Cmd
	ended   chan struct{}
	mutex   sync.Mutex
	seen    strings.Builder
}

func onTerminal(t *testing.T, command *exec.Cmd, rows uint16) *terminal {
	t.Helper()
	master, err := pty.StartWithSize(command, &pty.Winsize{Rows: rows, Cols: 80})
	harness.Check(t, err)
	term := &terminal{File: master, command: command, ended: make(chan struct{})}
	go func() {
		defer close(term.ended)
		for buffer, err := make([]byte, 4096), error(nil); err == nil; {
			var n int
			n, err = master.Read(buffer)
			term.mutex.Lock()
			term.seen.Write(buffer[:n])
			term.mutex.Unlock()
		}
		_ = command.Wait()
	}()
	t.Cleanup(func() { _, _ = command.Process.Kill(), master.Close() })
	return term
}

func (term *terminal) text() string {
	term.mutex.Lock()
	defer term.mutex.Unlock()
	return term.seen.String()
}

func (term *terminal) answer(t *testing.T, prompt, keys string) {
	t.Helper()
	harness.Eventually(t, prompt, func() bool {
		select {
		case <-term.ended:
			t.Fatalf("%s ended before it was answered:\n%s", term.command, term.text())
		default:
		}
		return strings.Contains(term.text(), prompt)
	})
	_, err := io.WriteString(term, keys)
	harness.Check(t, err)
}

func (term *terminal) wait(t *testing.T) string {
	t.Helper()
	if <-term.ended; !term.command.ProcessState.Success() {
		t.Fatalf("%s: %s\n%s", term.command, term.command.ProcessState, term.text())
	}
	return term.text()
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

func TestFirstHour(t *testing.T) {
	s := newSite(t)
	user := s.user
	user.Setenv("TERM", "xterm")
	user.Link("guest.qcow2", harness.TinyImage(t))
	harness.Check(t, os.Remove(user.Path("fleet.yaml")))
	harness.Check(t, os.Mkdir(user.Path(".ssh"), 0o700))
	harness.NewKey(t, user.Path(".ssh/id_ed25519"))

	user.Run("doctor").Expect(0, "KVM", "default")
	user.Run("init", "--image", "./guest.qcow2", "--count", "2", "--fleet", "lab").Expect(0)
	user.Run("init").Expect(2, "exists")
	// The tiny guest has no sshd and no cloud-init to wait for.
	harness.Output(t, user.Command("sed", "-i", "s/^    wait: .*/    wait: address/; s/1GiB/192MiB/", "fleet.yaml"))
	if plan := user.Run("plan").Expect(0, "2 to create"); strings.Contains(plan.Stdout+plan.Stderr, "\x1b") {
		t.Errorf("a pipe gets escapes: %s", plan)
	}
	if screen := onTerminal(t, user.Command(user.Binary, "apply"), 24).wait(t); !colour.MatchString(screen) || !strings.Contains(screen, "waiting for an address") {
		t.Errorf("the terminal shows %q", screen)
	}
	if screen := onTerminal(t, user.Command("env", "NO_COLOR=1", user.Binary, "list"), 24).wait(t); colour.MatchString(screen) {
		t.Errorf("with NO_COLOR the terminal shows %q", screen)
	}
	user.Run("list", "--format", "ansible").Expect(0, "node-1 ansible_host=192.168.177.", "[lab]")
	config := user.Write("lab.conf", user.Run("list", "--format", "ssh-config").Expect(0).Stdout)
	if settings := harness.Output(t, exec.Command("ssh", "-F", config, "-G", "node-2")); !strings.Contains(settings, "hostname 192.168.177.") {
		t.Errorf("ssh reads\n%s", settings)
	}
	user.Run("__complete", "ssh", "no").Expect(0, "node-1", "node-2")

	console := onTerminal(t, user.Command(user.Binary, "console", "node-1"), 24)
	console.answer(t, "Ctrl-]", "echo $((6 * 7))!\r")
	console.answer(t, "42!", "\x1d")
	console.wait(t)
	user.Run("console", "--log", "node-1").Expect(0, "42!")

	s.Virsh("net-destroy", "default")
	user.Run("doctor").Expect(1, "net-start default")
	destroy := onTerminal(t, user.Command(user.Binary, "destroy"), 24)
	destroy.answer(t, "[y/N]", "y\r")
	if destroy.wait(t); len(s.Domains()) > 0 {
		t.Errorf("left: %q", s.Domains())
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	user, pages := harness.NewUser(t), t.TempDir()
	user.Run("manual", pages).Expect(0)
	files, _ := filepath.Glob(filepath.Join(pages, "*.1"))
	for _, file := range files {
		if page, _ := os.ReadFile(file); !strings.Contains(string(page), "EXAMPLE") && !strings.Contains(file, "completion-") {
			t.Errorf("%s has no example", filepath.Base(file))
		}
	}
	if len(files) < 20 {
		t.Errorf("only %d pages", len(files))
	}
	user.Run("schema").Expect(0, `"max_unavailable"`, `"description"`)
}

// The package is unpacked beside the machine's own files, and run by an ordinary user on their own libvirtd.
func TestPackageBootsAVMForAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	lab, home := harness.NewLab(t), harness.Dir(t)
	deb := harness.Output(t, exec.Command(harness.Checkout("packaging/deb"), harness.Binary(t), home))
	harness.Output(t, exec.Command("dpkg-deb", "--extract", deb, home))
	for _, file := range []string{"lib/systemd/system/holdfast-worker.service", "usr/share/man/man1/holdfast-apply.1.gz", "usr/share/bash-completion/completions/holdfast"} {
		if _, err := os.Stat(filepath.Join(home, file)); err != nil {
			t.Error(err)
		}
	}
	harness.Output(t, exec.Command("cp", harness.TinyImage(t), filepath.Join(home, "guest.qcow2")))
	harness.Output(t, exec.Command("chown", "-R", "nobody", home))
	script := `holdfast init --libvirt qemu:///session --image ./guest.qcow2 --fleet mine
sed -i 's/^    wait: .*/    wait: none/; s/1GiB/192MiB/' fleet.yaml
holdfast apply
until holdfast console --log node-1 | grep 'lease of 10.0.2.15'; do sleep 1; done
holdfast plan --exit-code
holdfast destroy --yes
holdfast engine stop
virsh -q -c qemu:///session list --all | wc -l`
	command := lab.Command("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups",
		"env", "-i", "HOME="+home, "PATH="+home+"/usr/bin:/usr/bin:/usr/sbin", "sh", "-ec", script)
	command.Dir = home
	harness.Start(t, command).Wait().Expect(0, "created", "lease of 10.0.2.15", "destroyed", "\n0\n")
}
