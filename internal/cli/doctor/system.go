package doctor

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/holdfast-vm/holdfast/internal/caller"
)

// system is how one family of distributions installs and starts what holdfast needs.
type system struct {
	// ids are the family's names in os-release, as ID or in ID_LIKE.
	ids []string
	// installer is the command that takes packages. Where it is empty, the rest are plain words.
	installer                     string
	libvirt, qemu, ssh, guestfish string
	swtpm, ovmf                   string
	startLibvirt, joinGroup       string
}

const (
	startMonolithic = "sudo systemctl enable --now libvirtd"
	startModular    = "sudo systemctl enable --now virtqemud.socket virtnetworkd.socket virtstoraged.socket"
	usermod         = `sudo usermod -aG libvirt "$USER"`
)

var systems = []system{
	{
		ids: []string{"debian", "ubuntu"}, installer: "apt install", startLibvirt: startMonolithic, joinGroup: usermod,
		libvirt: "libvirt-daemon-system", qemu: "qemu-system", ssh: "openssh-client", guestfish: "libguestfs-tools",
		swtpm: "swtpm swtpm-tools", ovmf: "ovmf",
	},
	{
		ids: []string{"rhel", "centos", "fedora"}, installer: "dnf install", startLibvirt: startModular, joinGroup: usermod,
		libvirt: "libvirt", qemu: "qemu-kvm", ssh: "openssh-clients", guestfish: "libguestfs",
		swtpm: "swtpm swtpm-tools", ovmf: "edk2-ovmf",
	},
	{
		ids: []string{"suse", "opensuse", "sles"}, installer: "zypper install", startLibvirt: startModular, joinGroup: usermod,
		libvirt: "libvirt", qemu: "libvirt-daemon-qemu", ssh: "openssh-clients", guestfish: "libguestfs libguestfs-appliance",
		swtpm: "swtpm", ovmf: "qemu-ovmf-x86_64",
	},
	{
		ids: []string{"arch"}, installer: "pacman -S", startLibvirt: startMonolithic, joinGroup: usermod,
		libvirt: "libvirt dnsmasq", qemu: "qemu-base", ssh: "openssh", guestfish: "libguestfs",
		swtpm: "swtpm", ovmf: "edk2-ovmf",
	},
	{
		ids: []string{"alpine"}, installer: "apk add",
		startLibvirt: "sudo rc-update add libvirtd && sudo rc-service libvirtd start", joinGroup: `sudo addgroup "$USER" libvirt`,
		libvirt: "libvirt-daemon libvirt-qemu", qemu: "qemu-img qemu-system-$(uname -m)", ssh: "openssh-client", guestfish: "libguestfs",
		swtpm: "swtpm", ovmf: "ovmf",
	},
}

// unknownSystem gives no command, since a wrong one is worse than none.
var unknownSystem = system{
	libvirt: "libvirt", qemu: "QEMU", ssh: "OpenSSH's client", guestfish: "libguestfs", swtpm: "swtpm", ovmf: "OVMF",
	startLibvirt: "start libvirtd or virtqemud", joinGroup: "Join the group libvirt",
}

func (s system) install(packages ...string) string {
	if s.installer == "" {
		return "Install " + strings.Join(packages, " and ")
	}
	return "sudo " + s.installer + " " + strings.Join(packages, " ")
}

func (s system) setUpLibvirt() string {
	if s.installer == "" {
		return s.install(s.libvirt, s.qemu) + ", then " + s.startLibvirt
	}
	return s.install(s.libvirt, s.qemu) + " && " + s.startLibvirt
}

// systemOf reads the text of an os-release file.
func systemOf(release string) system {
	values := map[string]string{}
	for line := range strings.Lines(release) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	ids := strings.Fields(values["ID"] + " " + values["ID_LIKE"])
	for _, s := range systems {
		if !slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(s.ids, id) }) {
			continue
		}
		// RHEL and its rebuilds have run the modular daemons since version 9.
		if major, _, _ := strings.Cut(values["VERSION_ID"], "."); slices.Contains(s.ids, "rhel") && (major == "7" || major == "8") {
			s.startLibvirt = startMonolithic
		}
		return s
	}
	return unknownSystem
}

const releaseFile = "/etc/os-release"

func thisSystem() system {
	release, _ := os.ReadFile(releaseFile) // without one, the system is unknown
	return systemOf(string(release))
}

// systemAt is the system of a libvirt host. Only ssh can show that of another machine.
func systemAt(ctx context.Context, address *url.URL) system {
	if address.Host == "" {
		return thisSystem()
	}
	if !strings.HasSuffix(address.Scheme, "+ssh") {
		return unknownSystem
	}
	read, err := caller.Env(nil).SSH(ctx, address, "cat "+releaseFile, caller.LibvirtSSHOptions(address)...)
	if err != nil {
		return unknownSystem
	}
	release, _ := read.Output() // without one, the system is unknown
	return systemOf(string(release))
}
