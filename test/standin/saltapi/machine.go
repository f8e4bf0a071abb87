package saltapi

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed program.sh
var programScript []byte

const (
	controls = "/run/standin"
	homeDir  = "/var/lib/holdfast/volumes"
)

// watchedPrograms are logged, and can be broken or held.
var watchedPrograms = []string{"mkfs.ext4", "mkfs.xfs", "losetup", "truncate", "mv", "rm", "udevadm"}

// Machine is a minion that really runs commands. It has a mount namespace with
// its own /var/lib and /run, and a /dev whose only disks are loop devices. It needs root.
type Machine struct {
	*Minion
	t   testing.TB
	pid string
	// storage is the device number of its /var/lib, which marks the loop devices that are its own.
	storage string
}

// AddMachine starts a minion on a machine of its own.
func (m *Master) AddMachine(id string) *Machine {
	m.t.Helper()
	holder := exec.Command("unshare", "--mount", "--propagation", "private", "sh", "-ec",
		`for d in /var/lib /run /dev; do mount -n -t tmpfs -o mode=755 tmpfs $d; done; echo ready; read -r _`)
	holder.Stderr = os.Stderr
	machine := &Machine{t: m.t}
	stdin, err := holder.StdinPipe()
	machine.check(err)
	stdout, err := holder.StdoutPipe()
	machine.check(err)
	machine.check(holder.Start())
	m.t.Cleanup(func() { _ = stdin.Close(); _ = holder.Wait() })
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		m.t.Fatal("the stand-in minion needs root, to make a mount namespace")
	}
	machine.pid = strconv.Itoa(holder.Process.Pid)
	machine.furnish()
	m.t.Cleanup(func() { machine.detach("") })
	machine.Minion = m.AddMinion(id)
	machine.Define("cmd.run_all", machine.runAll)
	machine.Define("disk.dump", machine.diskDump)
	return machine
}

func (m *Machine) furnish() {
	node := func(name string, kind uint32, major, minor uint32) {
		m.check(unix.Mknod(m.Path("/dev/"+name), kind|0o666, int(unix.Mkdev(major, minor))))
	}
	node("null", unix.S_IFCHR, 1, 3)
	node("zero", unix.S_IFCHR, 1, 5)
	node("urandom", unix.S_IFCHR, 1, 9)
	node("loop-control", unix.S_IFCHR, 10, 237)
	for i := range uint32(1024) {
		node(fmt.Sprint("loop", i), unix.S_IFBLK, 7, i)
	}
	for _, dir := range []string{"/dev/disk/by-uuid", "/run/udev", "/var/lib/disks", controls + "/bin"} {
		m.check(os.MkdirAll(m.Path(dir), 0o755))
	}
	for _, program := range watchedPrograms {
		m.check(os.Symlink("../program.sh", m.Path(controls+"/bin/"+program)))
	}
	m.check(os.WriteFile(m.Path(controls+"/program.sh"), programScript, 0o755))
	m.check(os.WriteFile(m.Path("/run/udev/control"), nil, 0o644))
	m.SetLinkDelay("0")
	var stat unix.Stat_t
	m.check(unix.Stat(m.Path("/var/lib"), &stat))
	m.storage = fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
}

// Path is where the test finds a file of the machine.
func (m *Machine) Path(name string) string { return "/proc/" + m.pid + "/root" + name }

// Shell runs a shell line on the machine, outside the log, and returns its trimmed output. It must succeed.
func (m *Machine) Shell(line string) string {
	m.t.Helper()
	out, err := exec.Command("nsenter", "--mount", "--target", m.pid, "sh", "-ec", line).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (m *Machine) command(ctx context.Context, argv ...string) *exec.Cmd {
	path := "PATH=" + controls + "/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	command := exec.CommandContext(ctx, "nsenter", append([]string{"--mount", "--target", m.pid, "env", "-i", path}, argv...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	return command
}

// NewDisk returns the path of a blank block device, which outlasts a reboot.
func (m *Machine) NewDisk(bytes int64) string {
	m.t.Helper()
	return m.Shell(fmt.Sprintf(`f=$(mktemp -p /var/lib/disks); truncate -s %d $f; losetup --find --show $f`, bytes))
}

// Commands returns the log of the watched programs whose command lines start with the prefix.
func (m *Machine) Commands(prefix string) (commands []string) {
	log, err := os.ReadFile(m.Path(controls + "/log"))
	if !errors.Is(err, fs.ErrNotExist) {
		m.check(err)
	}
	for line := range strings.Lines(string(log)) {
		if strings.HasPrefix(line, prefix) {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

// Break makes the watched programs fail whose command lines start with one of the prefixes, until mend is called.
func (m *Machine) Break(prefixes ...string) (mend func()) { return m.control("broken", prefixes) }

// Hold makes such programs wait, once logged, until release is called.
func (m *Machine) Hold(prefixes ...string) (release func()) { return m.control("held", prefixes) }

func (m *Machine) control(name string, prefixes []string) func() {
	file := m.Path(controls + "/" + name)
	m.check(os.WriteFile(file, []byte(strings.Join(prefixes, "\n")+"\n"), 0o644))
	return func() { m.check(os.WriteFile(file, nil, 0o644)) }
}

// SetLinkDelay sets how late the stand-in for udev makes links: seconds, or "never".
func (m *Machine) SetLinkDelay(delay string) {
	m.check(os.WriteFile(m.Path(controls+"/delay"), []byte(delay), 0o644))
}

// Reboot kills the machine's jobs and detaches its sparse files.
func (m *Machine) Reboot() {
	m.Stop()
	m.detach(homeDir)
	m.Start()
}

// Files returns the names in the directory where holdfast keeps volumes.
func (m *Machine) Files() []string {
	paths, err := filepath.Glob(m.Path(homeDir + "/*"))
	m.check(err)
	for i, path := range paths {
		paths[i] = filepath.Base(path)
	}
	return paths
}

// Loops returns the loop devices that hold a volume's sparse file, also a deleted one.
func (m *Machine) Loops() []string { return m.loops(homeDir) }

func (m *Machine) loops(dir string) (devices []string) {
	for line := range strings.Lines(m.Shell("losetup --list --noheadings --output NAME,BACK-MAJ:MIN,BACK-FILE")) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == m.storage && strings.HasPrefix(fields[2], dir) {
			devices = append(devices, fields[0])
		}
	}
	return devices
}

func (m *Machine) detach(dir string) {
	for _, device := range m.loops(dir) {
		m.Shell("find /dev/disk/by-uuid -lname " + device + " -delete; losetup --detach " + device)
	}
}

func (m *Machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}
