package vms

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
)

func TestSecondApplyWritesNothingEvenFromAnotherMachine(t *testing.T) {
	s := newSite(t)
	const file = `
networks: {back: {subnet: 10.77.0.0/24, mode: isolated}}
vms:
  web:
    count: 2
    memory: 64
    wait: none
    autostart: true
    firmware: uefi
    disks: [{name: root, image: ./idle.raw, size: 1.5GiB}, {name: copy, image: ./idle.raw, clone: copy}, {name: zvol, pool: zfs-vms, size: 9}]
    nics: [{network: back, address: 10.77.0.9}, {}]
    cloud_init: {user_data: "#cloud-config\nhostname: {{name}}"}
`
	s.apply(file)
	// The other user has an empty state directory, and the image at another path.
	other := s.NewUser()
	other.Setenv("LIBVIRT_DEFAULT_URI", s.proxy.URI)
	other.Write("fleet.yaml", file)
	other.Write("idle.raw", string(harness.IdleGuest(0, 3*mib, 4*mib)))
	s.writes()
	for _, user := range []*harness.User{s.user, other} {
		for _, result := range user.JSON("apply").Resources {
			if result.Action != fleet.None || result.Status != fleet.Done || len(result.Changes) > 0 {
				t.Errorf("a second apply reports %+v", result)
			}
		}
	}
	equal(t, "writes", len(s.writes()), 0)
	other.Run("destroy", "--yes").Expect(0)
	s.expectEmpty()
}

func TestDestroyTakesOnlyItsOwn(t *testing.T) {
	s := newSite(t)
	strangers := []string{"tools.iso", "web_root", "web_root-0123456789ab"}
	for _, name := range strangers {
		harness.WriteFile(t, s.inPool(name), strings.Repeat("x", 4096), 0o644)
	}
	vm := "{state: stopped, disks: [{name: root, image: ./idle.raw}, {name: tools, cdrom: " + s.inPool("tools.iso") + "}]}"
	s.user.Write("sibling.yaml", "vms: {db: "+vm+"}")
	s.user.Write("rival.yaml", "fleet: rival\nvms: {web: "+vm+"}")
	s.apply("vms: {web: " + vm + "}")
	s.user.JSON("apply", "-f", "sibling.yaml")
	base := s.bases()[0]
	lookalike := base[:len(base)-4] + "zzzz"
	harness.WriteFile(t, s.inPool(lookalike), "x", 0o644)

	s.user.Run("apply", "-f", "rival.yaml").Expect(2, "belongs to the fleet default")
	s.user.Run("destroy", "-f", "rival.yaml", "--yes").Expect(0, "so it stays")
	s.user.Run("destroy", "--yes").Expect(0)
	equal(t, "domains", strings.Join(s.Domains(), " "), "db")
	s.expectImage("db", "root", "idle.raw")
	s.user.Run("destroy", "-f", "sibling.yaml", "--yes").Expect(0)
	equal(t, "volumes", strings.Join(s.Volumes("default"), " "), lookalike+" "+strings.Join(strangers, " "))
}

func TestBaseUnderAStrangersOverlayStays(t *testing.T) {
	s := newSite(t)
	s.apply("vms: {web: {state: stopped, disks: [{name: root, image: ./idle.raw}]}}")
	harness.Output(t, exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", s.inPool(s.bases()[0]), s.inPool("theirs")))
	s.user.Run("destroy", "--yes").Expect(0)
	harness.Output(t, exec.Command("qemu-img", "compare", s.inPool("theirs"), s.user.Path("idle.raw")))
}

func TestCloneOfOurDomainIsNotOurs(t *testing.T) {
	s := newSite(t)
	s.apply("fleet: f\nvms: {web: {state: stopped, nics: []}}")
	clone := s.domain("web")
	clone.Name, clone.UUID = "copy", ""
	document, err := clone.Marshal()
	harness.Check(t, err)
	s.Virsh("define", s.user.Write("copy.xml", document))
	s.refuse("fleet: f\nvms: {copy: {}}", "was not made by holdfast")
	s.run("fleet: f\nvms: {}", "apply", "--prune", "--allow-data-loss").Expect(0)
	equal(t, "domains", strings.Join(s.Domains(), " "), "copy")
}

func TestPlanRefusesBeforeAnyChange(t *testing.T) {
	s := newSite(t)
	create := func(args ...string) {
		harness.Output(t, s.user.Command("qemu-img", append([]string{"create", "-q"}, args...)...))
	}
	create("-f", "qcow2", "big.qcow2", "24G")
	create("-f", "qcow2", "-F", "raw", "-b", "idle.raw", "chained.qcow2")
	create("-f", "vmdk", "other.vmdk", "8M")
	s.Virsh("define", s.user.Write("theirs.xml", "<domain type='qemu'><name>theirs</name><memory>65536</memory><os><type>hvm</type></os></domain>"))
	s.Virsh("pool-define-as", "asleep", "dir", "--target", s.user.Path("asleep"))
	for entry, texts := range map[string][]string{
		"web: {disks: [{name: a, image: ./nowhere.qcow2}]}":                {"nowhere.qcow2"},
		"web: {disks: [{name: a, size: 8, pool: nowhere}]}":                {"fleet.yaml:3:", "vms.web.disks[0].pool", "no pool nowhere"},
		"web: {disks: [{name: a, size: 8, pool: asleep}]}":                 {"not active", "virsh pool-start asleep"},
		"web: {nics: [{network: nowhere}]}":                                {"no network nowhere"},
		"web: {nics: [{address: 10.0.0.5}]}":                               {"not in a subnet"},
		"web: {disks: [{name: a, image: ./big.qcow2, size: 8192}]}":        {"8GiB is smaller than the image, which holds 24GiB"},
		"web: {disks: [{name: a, image: ./chained.qcow2}]}":                {"backing file"},
		"web: {disks: [{name: a, image: ./other.vmdk}]}":                   {"qemu-img convert"},
		"web: {disks: [{name: a, size: 8, pool: zfs-vms, format: qcow2}]}": {"block devices"},
		"theirs: {}": {"the domain theirs was not made by holdfast"},
	} {
		s.refuse("vms:\n  fine: {}\n  "+entry, texts...)
	}
	s.run("vms: {gitlab: {disks: [{name: a, image: ./big.qcow2, size: 8192}]}}", "plan").Expect(2, "8GiB", "24GiB")
}

func TestDisksHaveTheirImageFormatAndSize(t *testing.T) {
	s := newSite(t)
	// Names that lie show that only the content counts.
	s.user.Link("raw.qcow2", s.user.Path("idle.raw"))
	convert(t, s.user.Path("idle.raw"), s.user.Path("qcow2.raw"), "-O", "qcow2")
	convert(t, s.user.Path("idle.raw"), s.user.Path("compressed é.img"), "-O", "qcow2", "-c")
	ways := map[string]string{"overlay": "", "copy": ", clone: copy", "raw": ", format: raw", "block": ", pool: zfs-vms"}
	file := "defaults: {state: stopped}\nvms:\n"
	for name, way := range ways {
		file += "  " + name + ":\n    disks:\n" +
			"    - {name: a, image: ./raw.qcow2" + way + "}\n" +
			"    - {name: b, image: ./qcow2.raw, size: 1GiB" + way + "}\n" +
			"    - {name: c, image: './compressed é.img', size: 20" + way + "}\n"
	}
	s.apply(file)
	for name := range ways {
		for disk, size := range map[string]string{"a": "(4194304 bytes)", "b": "(1073741824 bytes)", "c": "(20971520 bytes)"} {
			if s.drive(name, disk).Source.Volume != nil {
				t.Fatalf("%s of %s is attached by name, for which AppArmor writes no rule", disk, name)
			}
			s.expectImage(name, disk, "idle.raw")
			info := harness.Output(t, s.Command("qemu-img", "info", s.drivePath(name, disk)))
			if !strings.Contains(info, size) || !strings.Contains(info, "file format: "+s.drive(name, disk).Driver.Type) ||
				strings.Contains(info, "backing file format") != (name == "overlay") {
				t.Errorf("%s of %s:\n%s", disk, name, info)
			}
		}
	}
	definition := s.domain("overlay")
	if len(definition.Devices.Graphics) > 0 || definition.Devices.Serials[0].Log == nil || len(definition.Devices.Channels) != 1 {
		t.Errorf("want no graphics, a logged console and the agent's channel in\n%s", s.Virsh("dumpxml", "overlay"))
	}
	s.destroy()
}

func TestFailedStartIsUndoneAndTheNextApplyFinishes(t *testing.T) {
	s := newSite(t)
	file := "defaults: {memory: 64, wait: none, nics: []}\nvms:\n  good: {disks: [{name: root, image: ./idle.raw}]}\n" +
		"  web: {disks: [{name: root, image: ./idle.raw}, {name: tools, cdrom: " + s.inPool("tools.iso") + "}]}"
	outcome := s.run(file, "apply").Expect(1, "tools.iso", "No such file")
	equal(t, "web", outcome.Resource("web").Status, fleet.Undone)
	equal(t, "its neighbour", outcome.Resource("good").Status, fleet.Done)
	if slices.ContainsFunc(s.Volumes("default"), func(name string) bool { return strings.HasPrefix(name, "web") }) {
		t.Errorf("the pool holds %q", s.Volumes("default"))
	}
	harness.Check(t, os.WriteFile(s.inPool("tools.iso"), make([]byte, mib), 0o644))
	s.apply(file)
	equal(t, "state", s.Virsh("domstate", "web"), "running")
	equal(t, "NICs", len(s.domain("web").Devices.Interfaces), 0)
}

func TestGuestThatMissesItsWaitIsKeptAndShowsItsConsole(t *testing.T) {
	s := newSite(t)
	// The first boot leaves a lease for the same MAC, which must not pass for the second's.
	s.apply("vms: {web: {memory: 192, disks: [{name: root, image: ./guest.qcow2}]}}")
	s.destroy()
	s.run("vms: {web: {memory: 64, wait_timeout: 2s, disks: [{name: root, image: ./idle.raw}]}}", "apply").Expect(1, "waiting for an address")
	equal(t, "state", s.Virsh("domstate", "web"), "running")
	s.destroy()

	s.user.Write("fleet.yaml", "vms: {web: {memory: 192, wait: ssh, disks: [{name: root, image: ./guest.qcow2}]}}")
	apply := s.user.Start("apply")
	apply.AwaitOutput("waiting for SSH")
	s.Shell(s.addressOf("web"), "echo last words >/dev/console; (sleep 1; poweroff -f) >/dev/null 2>&1 </dev/null &")
	apply.Wait().Expect(1, "has powered off", "last words")
	equal(t, "pools", s.Virsh("pool-list", "--name", "--transient"), "")
}

func (s *site) addressOf(name string) string {
	s.t.Helper()
	var inventory fleet.Inventory
	s.user.Run("list", "--json").Expect(0).Decode(&inventory)
	for _, resource := range inventory.Resources {
		if resource.Name == name && len(resource.Addresses) > 0 {
			return resource.Addresses[0]
		}
	}
	s.t.Fatalf("no address of %s in %+v", name, inventory)
	return ""
}
