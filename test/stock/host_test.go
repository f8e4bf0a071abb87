package stock

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kballard/go-shellquote"
	"libvirt.org/go/libvirtxml"

	"github.com/holdfast-vm/holdfast/test/harness"
)

const mib = 1 << 20

var (
	pools = []string{"default", "zfs-vms", "lvm-vms"}
	// firstBoot is shared by all tests, which run one after another.
	firstBoot sync.Once
)

func TestMain(m *testing.M) {
	if os.Getenv("HOLDFAST_STOCK") == "" || os.Getenv("HYPERVISOR_DIR") != "" {
		m.Run()
		return
	}
	// The disks grow to a few gigabytes, which /tmp may keep in memory.
	if err := os.Setenv("HYPERVISOR_DIR", fmt.Sprint("/var/tmp/holdfast-stock-", os.Getpid())); err != nil {
		panic(err)
	}
	m.Run()
	if out, err := hypervisor("down").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "removing the hypervisor: %v\n%s", err, out)
	}
}

func hypervisor(args ...string) *exec.Cmd {
	return exec.Command(harness.Checkout("test/stock/hypervisor"), args...)
}

// host is the hypervisor, and a user who reaches it over ssh with an account that is not root's.
type host struct {
	user *harness.User
	t    *testing.T
}

func newHost(t *testing.T) *host {
	t.Helper()
	if os.Getenv("HOLDFAST_STOCK") == "" {
		t.Skip("needs the stock hypervisor: run `make stock`")
	}
	h := &host{t: t}
	firstBoot.Do(func() {
		if hypervisor("ssh", "true").Run() != nil {
			h.boot()
		}
		if !strings.Contains(h.root("virsh pool-list --all --name"), "lvm-vms") {
			setup, err := os.ReadFile(harness.Checkout("test/stock/setup"))
			harness.Check(t, err)
			h.root(string(setup))
		}
	})
	h.user = harness.NewUser(t)
	h.user.Setenv("LIBVIRT_DEFAULT_URI", "qemu+ssh://user@hypervisor/system")
	h.setSSHOptions()
	t.Cleanup(h.clear)
	t.Cleanup(h.logDaemon)
	return h
}

// setSSHOptions gives the user an ssh that leads to the hypervisor.
func (h *host) setSSHOptions(options ...string) {
	line := shellquote.Join(slices.Concat([]string{
		"env", "HYPERVISOR_DIR=" + os.Getenv("HYPERVISOR_DIR"), harness.Checkout("test/stock/hypervisor"), "exec", "ssh",
	}, options)...)
	harness.WriteFile(h.t, h.user.Path("bin/ssh"), "#!/bin/sh\nexec "+line+` "$@"`+"\n", 0o755)
}

func (h *host) boot() {
	h.t.Helper()
	image := harness.Output(h.t, exec.Command(harness.Checkout("test/stock/image")))
	harness.Output(h.t, hypervisor("up", image))
}

// logDaemon shows the causes that libvirt leaves out of its answers.
func (h *host) logDaemon() {
	if h.t.Failed() {
		log, _ := hypervisor("ssh", "journalctl -b -q -u libvirtd -p warning -n 30").CombinedOutput() // the host may be off
		h.t.Logf("end of libvirtd's log:\n%s", log)
	}
}

// clear keeps what a failed test has left from failing the next one.
func (h *host) clear() {
	if h.t.Failed() && os.Getenv("HOLDFAST_KEEP") == "" {
		h.user.KillEngine()
		h.root(`for d in $(virsh list --all --name); do virsh "destroy $d; undefine $d" || true; done
			for p in ` + strings.Join(pools, " ") + `; do virsh -q vol-list $p | while read -r v _; do virsh vol-delete "$v" $p || true; done; done`)
	}
}

// root runs a script on the hypervisor, and returns its trimmed output.
func (h *host) root(script string) string {
	h.t.Helper()
	return harness.Output(h.t, hypervisor("ssh", script))
}

func (h *host) apply(file string, flags ...string) harness.Outcome {
	h.t.Helper()
	h.user.Write("fleet.yaml", file)
	return h.user.Run(append([]string{"apply", "--json"}, flags...)...).Expect(0)
}

// destroy must leave the host empty.
func (h *host) destroy(flags ...string) {
	h.t.Helper()
	h.user.Run(append([]string{"destroy", "--yes"}, flags...)...).Expect(0)
	left := h.root("virsh -q list --all --name; ls /var/lib/libvirt/images; zfs list -H -o name -t volume; lvs --noheadings -o name")
	if left != "" {
		h.t.Fatalf("left on the host:\n%s", left)
	}
}

// drive is a disk or CD-ROM of a domain.
type drive struct{ path, format string }

// drives returns a domain's drives by their serials, which are the disks' names.
func (h *host) drives(domain string) map[string]drive {
	h.t.Helper()
	var definition libvirtxml.Domain
	harness.Check(h.t, definition.Unmarshal(h.root("virsh dumpxml "+domain)))
	drives := map[string]drive{}
	for _, disk := range definition.Devices.Disks {
		if disk.Source.Block != nil {
			drives[disk.Serial] = drive{disk.Source.Block.Dev, disk.Driver.Type}
		} else {
			drives[disk.Serial] = drive{disk.Source.File.File, disk.Driver.Type}
		}
	}
	return drives
}

// read returns all that a guest would see on a drive.
func (h *host) read(d drive) []byte {
	h.t.Helper()
	script := "dd status=none iflag=direct bs=1M if=" + d.path
	if d.format != "raw" {
		script = fmt.Sprintf("qemu-img convert -U -f %s %s /run/disk.raw && cat /run/disk.raw", d.format, d.path)
	}
	command := hypervisor("ssh", script)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	content, err := command.Output()
	if err != nil {
		h.t.Fatalf("reading %s: %v\n%s", filepath.Base(d.path), err, &stderr)
	}
	return content
}

// expectContent fails unless a disk is the image, followed by zeros up to its size.
func expectContent(t *testing.T, disk string, got, image []byte, size int) {
	t.Helper()
	if want := append(slices.Clone(image), make([]byte, size-len(image))...); !bytes.Equal(got, want) {
		t.Errorf("%s differs from its source: it has %d bytes, and should have %d", disk, len(got), size)
	}
}
