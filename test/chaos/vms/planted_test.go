package vms

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// The VM here is made by hand, so that the checker is tested without the product.
func TestCheckerCatchesWhatIsPlanted(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t)
	check := newChecker(t, lab)
	declared := &machine{cpus: 1, memoryMiB: 64, disks: []disk{{name: "main", pool: "default", format: "qcow2", sizeMiB: 4, fromImage: true}}}
	base, overlay, scratch := check.inPool("holdfast-base-1"), check.inPool("web_main-aaaa"), harness.Dir(t)
	writeQCOW2(t, base, check.image)
	harness.Output(t, exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", base, overlay))
	define := func(t *testing.T, name string) {
		harness.WriteFile(t, filepath.Join(scratch, name), domainXML(name, overlay, "qcow2"), 0o600)
		virsh(t, lab, "define "+filepath.Join(scratch, name))
	}
	define(t, vmName)
	// replace gives a file other content, or none, until the test ends.
	replace := func(t *testing.T, path string, change func([]byte) []byte) {
		old, absent := os.ReadFile(path)
		harness.Check(t, os.WriteFile(path, change(slices.Clone(old)), 0o600))
		t.Cleanup(func() {
			if absent != nil {
				harness.Check(t, os.Remove(path))
			} else {
				harness.Check(t, os.WriteFile(path, old, 0o600))
			}
		})
	}
	until := func(t *testing.T, command, undo string) {
		virsh(t, lab, command)
		t.Cleanup(func() { virsh(t, lab, undo) })
	}
	filler := func([]byte) []byte { return make([]byte, 4096) }
	const host = `ip-dhcp-host "<host mac='52:54:00:00:00:07' ip='192.168.177.7'/>" --config`

	for _, planted := range []struct {
		name, kind string
		plant      func(*testing.T)
	}{
		{"a base cut in half", "half disk", func(t *testing.T) { replace(t, base, func(old []byte) []byte { return old[:len(old)/2] }) }},
		{"one wrong bit", "half disk", func(t *testing.T) { replace(t, base, func(old []byte) []byte { old[len(old)-1] ^= 1; return old }) }},
		{"a volume of no VM", "orphan", func(t *testing.T) { replace(t, check.inPool("web_data-bbbb"), filler) }},
		{"an unused base", "orphan", func(t *testing.T) { replace(t, check.inPool("holdfast-base-2"), filler) }},
		{"a reservation of no VM", "orphan", func(t *testing.T) { until(t, "net-update default add "+host, "net-update default delete "+host) }},
		{"a disk made twice", "duplicate", func(t *testing.T) { replace(t, check.inPool("web_main-bbbb"), filler) }},
		{"a domain made twice", "duplicate", func(t *testing.T) {
			define(t, "web2")
			t.Cleanup(func() { virsh(t, lab, "undefine web2") })
		}},
		{"a write to another's volume", "trespass", func(t *testing.T) { replace(t, check.inPool(strangerVolumes[0]), filler) }},
		{"an undeclared setting", "wrong state", func(t *testing.T) { until(t, "autostart web", "autostart web --disable") }},
	} {
		t.Run(planted.name, func(t *testing.T) {
			planted.plant(t)
			if found := check.inspect(t).exactly(declared); len(found) != 1 || !strings.HasPrefix(found[0], planted.kind) {
				t.Errorf("want one finding of the kind %q, got:%s", planted.kind, found)
			}
		})
	}
	if found := check.inspect(t).exactly(declared); len(found) > 0 {
		t.Errorf("with nothing planted:%s", found)
	}
	used := declared.with(func(m *machine) { m.disks[0].used = true })
	if found := check.inspect(t).exactly(used); len(found) != 1 {
		t.Errorf("want the guest's data to be missed, got:%s", found)
	}
}
