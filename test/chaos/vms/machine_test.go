package vms

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

const (
	vmName = "web"
	mib    = 1 << 20

	// The guest's own data lies beyond the image's.
	imageData, imageSize              = 5 * mib / 2, 4 * mib
	guestDataAt, guestDataLength      = 3 * mib, 64 << 10
	guestDataByte                byte = 0x5a
)

// machine is the declared state of the one VM that a run works on. Nil is no VM.
type machine struct {
	running, autostart bool
	cpus, memoryMiB    int
	// address is reserved for the VM's only NIC. Without one it has no NIC.
	address  string
	userData string
	disks    []disk
}

type disk struct {
	name, pool, format string
	sizeMiB            int
	fromImage, copied  bool
	// used means that the guest has written to it.
	used bool
}

func (m *machine) with(change func(*machine)) *machine {
	changed := *m
	changed.disks = slices.Clone(m.disks)
	change(&changed)
	return &changed
}

func (m *machine) disk(name string) (disk, bool) {
	if m != nil {
		for _, d := range m.disks {
			if d.name == name {
				return d, true
			}
		}
	}
	return disk{}, false
}

func (m *machine) fleetFile() string {
	if m == nil {
		return ""
	}
	var file strings.Builder
	state := "stopped"
	if m.running {
		state = "running"
	}
	fmt.Fprintf(&file, "fleet: chaos\nvms:\n  %s:\n    state: %s\n    wait: none\n    autostart: %t\n    cpus: %d\n    memory: %dMiB\n",
		vmName, state, m.autostart, m.cpus, m.memoryMiB)
	if m.address == "" {
		file.WriteString("    nics: []\n")
	} else {
		fmt.Fprintf(&file, "    nics: [{network: default, address: %s}]\n", m.address)
	}
	if m.userData != "" {
		fmt.Fprintf(&file, "    cloud_init: {user_data: %q}\n", m.userData)
	}
	file.WriteString("    disks:\n")
	for _, d := range m.disks {
		fmt.Fprintf(&file, "      - {name: %s, pool: %s, format: %s, size: %dMiB", d.name, d.pool, d.format, d.sizeMiB)
		if d.fromImage {
			file.WriteString(", image: ./guest.qcow2")
		}
		if d.copied {
			file.WriteString(", clone: copy")
		}
		file.WriteString("}\n")
	}
	return file.String()
}

// guestImage returns the raw bytes of an image that takes several stream packets, and ends in a hole.
func guestImage(variant byte) []byte {
	return harness.IdleGuest(variant, imageData, imageSize)
}

func writeQCOW2(t testing.TB, path string, raw []byte) {
	t.Helper()
	harness.Check(t, os.WriteFile(path+".raw", raw, 0o644))
	harness.Output(t, exec.Command("qemu-img", "convert", "-f", "raw", "-O", "qcow2", path+".raw", path))
	harness.Check(t, os.Remove(path+".raw"))
}

// content is what the disk must hold, up to the zeros at its end.
func (d disk) content(image []byte) []byte {
	raw := make([]byte, imageSize)
	if d.fromImage {
		copy(raw, image)
	}
	if d.used {
		for i := range guestDataLength {
			raw[guestDataAt+i] = guestDataByte
		}
	}
	return raw
}
