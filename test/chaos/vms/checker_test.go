package vms

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

const (
	strangerName    = "web-old"
	strangerAddress = "192.168.177.9"
)

// strangerVolumes belong to someone else, under names that look like holdfast's.
var strangerVolumes = []string{"web_main", "web_main-0123abcd", "web-old_main-0123abcd"}

// checker judges a host. It shares no code with the product and reads none of its marks.
type checker struct {
	lab   *harness.Lab
	pools []string
	// image is the raw content of the fleet's image.
	image []byte
	// references holds files with the contents that disks must have.
	references string
	// strangers describes other people's things as they were at the start.
	strangers string
}

// newChecker first gives the host a domain, volumes and a reservation that are not holdfast's.
func newChecker(t testing.TB, lab *harness.Lab) *checker {
	t.Helper()
	c := &checker{lab: lab, pools: []string{"default", "zfs-vms"}, image: guestImage(0), references: harness.Dir(t)}
	for _, name := range strangerVolumes {
		harness.WriteFile(t, c.inPool(name), strings.Repeat(name, 512), 0o600)
	}
	definition := filepath.Join(c.references, "stranger.xml")
	harness.WriteFile(t, definition, domainXML(strangerName, c.inPool(strangerVolumes[2]), "raw"), 0o600)
	virsh(t, lab, "define "+definition,
		fmt.Sprintf(`net-update default add ip-dhcp-host "<host mac='52:54:00:00:00:09' ip='%s'/>" --live --config`, strangerAddress))
	c.strangers = c.inspect(t).describeStrangers()
	return c
}

func domainXML(name, path, format string) string {
	return fmt.Sprintf(`<domain type='qemu'><name>%s</name><memory unit='MiB'>64</memory><vcpu>1</vcpu><os><type>hvm</type></os><devices>
<disk type='file' device='disk'><driver type='%s'/><source file='%s'/><target dev='vda'/><serial>main</serial></disk></devices></domain>`, name, format, path)
}

func (c *checker) inPool(name string) string { return filepath.Join(c.lab.Dir, "pool", name) }

// inspection is one look at the host.
type inspection struct {
	*checker
	census
	t     testing.TB
	infos map[string]imageInfo
}

func (c *checker) inspect(t testing.TB) *inspection {
	t.Helper()
	return &inspection{checker: c, census: takeCensus(t, c.lab, c.pools), t: t, infos: map[string]imageInfo{}}
}

// findings are violations, each led by its kind.
type findings []string

func (f *findings) add(kind, format string, args ...any) {
	*f = append(*f, kind+": "+fmt.Sprintf(format, args...))
}

func (f findings) String() string { return "\n  " + strings.Join(f, "\n  ") }

// exactly returns every way in which the host differs from holding m and nothing more.
func (in *inspection) exactly(m *machine) findings {
	return slices.Concat(in.harm(m, m), in.differences(m), in.surplus())
}

// harm returns what may never be, even halfway from one state to another.
func (in *inspection) harm(before, after *machine) (found findings) {
	if now := in.describeStrangers(); now != in.strangers {
		found.add("trespass", "other people's things were\n%s\nand are\n%s", in.strangers, now)
	}
	vm := in.domain(vmName)
	var drives []drive
	if vm != nil {
		drives = slices.Clone(vm.Drives)
		for _, live := range vm.live.Drives {
			if !slices.Contains(drives, live) {
				drives = append(drives, live)
			}
		}
	}
	for _, attached := range drives {
		if problem := in.flaw(attached, before, after); problem != "" {
			found.add("half disk", "%s %s", attached.path(), problem)
		}
	}
	if before != nil {
		for _, d := range before.disks {
			if _, kept := after.disk(d.name); kept && !slices.ContainsFunc(drives, func(a drive) bool { return a.Serial == d.name }) {
				found.add("lost data", "the disk %s is no longer attached", d.name)
			}
		}
	}
	return found
}

// flaw says why a drive does not hold what either state puts in it.
func (in *inspection) flaw(attached drive, before, after *machine) string {
	path := attached.path()
	d, wanted := after.disk(attached.Serial)
	if !slices.Contains(in.volumes, path) {
		if path == "" || after == nil || before == nil {
			return "" // It is part way through a destroy or an undo, and cannot start.
		}
		return "is attached but does not exist"
	}
	if attached.Device == "cdrom" {
		userData, err := exec.Command("isoinfo", "-x", "/user-data;1", "-i", path).Output()
		holds := func(m *machine) bool { return m != nil && m.userData != "" && m.userData == string(userData) }
		if err != nil || !holds(before) && !holds(after) {
			return fmt.Sprintf("holds the user-data %q (%v)", userData, err)
		}
		return ""
	}
	if !wanted {
		if d, wanted = before.disk(attached.Serial); !wanted {
			return "is no disk of this VM"
		}
	}
	out, err := onHost(in.lab, path, "qemu-img", "compare", "-U", "-f", attached.Driver.Format, "-F", "raw", path, in.reference(d)).CombinedOutput()
	if err != nil {
		return fmt.Sprintf("differs from its source: %s", bytes.TrimSpace(out))
	}
	return ""
}

func (in *inspection) reference(d disk) string {
	path := filepath.Join(in.references, fmt.Sprintf("%x-%t-%t", in.image[512:520], d.fromImage, d.used))
	if _, err := os.Stat(path); err != nil {
		harness.Check(in.t, os.WriteFile(path, d.content(in.image), 0o644))
	}
	return path
}

func (in *inspection) info(path string) imageInfo {
	if _, known := in.infos[path]; !known {
		info, err := readImageInfo(in.lab, path)
		if err != nil {
			info.Format = err.Error()
		}
		in.infos[path] = info
	}
	return in.infos[path]
}

func (in *inspection) describeStrangers() string {
	var text strings.Builder
	if d := in.domain(strangerName); d != nil {
		fmt.Fprintf(&text, "domain %.8x running=%t autostart=%t\n", sha256.Sum256([]byte(d.text)), d.running, d.autostart)
	}
	for _, name := range strangerVolumes {
		content, err := os.ReadFile(in.inPool(name))
		fmt.Fprintf(&text, "%s %.8x %v\n", name, sha256.Sum256(content), err)
	}
	for _, r := range in.reservations {
		if r.Address == strangerAddress {
			fmt.Fprintln(&text, r)
		}
	}
	return text.String()
}

func (in *inspection) differences(m *machine) (found findings) {
	differ := func(what, got, want string) {
		if got != want {
			found.add("wrong state", "%s: %s, want %s", what, got, want)
		}
	}
	vm := in.domain(vmName)
	differ("the domain exists", fmt.Sprint(vm != nil), fmt.Sprint(m != nil))
	if vm == nil || m == nil {
		return found
	}
	differ("running and autostart", fmt.Sprint(vm.running, vm.autostart), fmt.Sprint(m.running, m.autostart))
	var want []string
	for _, d := range m.disks {
		want = append(want, fmt.Sprint(d.name, " ", d.format, " ", d.format, " ", d.sizeMiB*mib, " ", d.pool == "zfs-vms"))
	}
	if m.userData != "" {
		want = append(want, "cdrom")
	}
	for view, now := range map[string]definition{"defined": vm.definition, "live": vm.live} {
		differ(view+" CPUs and KiB", fmt.Sprint(now.CPUs, now.MemoryKiB), fmt.Sprint(m.cpus, m.memoryMiB<<10))
		var got []string
		for _, attached := range now.Drives {
			if attached.Device == "cdrom" {
				got = append(got, "cdrom")
				continue
			}
			info := in.info(attached.path())
			got = append(got, fmt.Sprint(attached.Serial, " ", attached.Driver.Format, " ", info.Format, " ", info.Size, " ", attached.Source.Device != ""))
		}
		differ(view+" drives", fmt.Sprintf("%q", slices.Sorted(slices.Values(got))), fmt.Sprintf("%q", slices.Sorted(slices.Values(want))))
	}
	var addresses []string
	for _, mac := range vm.MACs {
		for _, r := range in.reservations {
			if r.MAC == mac.Address {
				addresses = append(addresses, r.Address)
			}
		}
	}
	differ("reserved addresses", fmt.Sprint(len(vm.MACs), addresses), fmt.Sprint(len(strings.Fields(m.address)), strings.Fields(m.address)))
	return found
}

// surplus returns the orphans and duplicates.
func (in *inspection) surplus() (found findings) {
	used := map[string]bool{}
	for _, name := range strangerVolumes {
		used[in.inPool(name)] = true
	}
	vm := cmp.Or(in.domain(vmName), &domain{})
	for _, attached := range vm.Drives {
		used[attached.path()] = true
		if attached.Device != "cdrom" {
			base := in.info(attached.path()).Backing
			used[base], used[base+".ok"] = true, true
		}
	}
	for _, path := range in.volumes {
		switch twin := func(a drive) bool { return stem(a.path()) == stem(path) }; {
		case used[path]:
		case slices.ContainsFunc(vm.Drives, twin):
			found.add("duplicate", "a second volume %s", path)
		default:
			found.add("orphan", "the volume %s", path)
		}
	}
	for _, d := range in.domains {
		if d.Name != vmName && d.Name != strangerName {
			found.add("duplicate", "a further domain %s", d.Name)
		}
	}
	for _, r := range in.reservations {
		if r.Address != strangerAddress && !slices.Contains(vm.MACs, macAddress{r.MAC}) {
			found.add("orphan", "the reservation of %s for %s", r.Address, r.MAC)
		}
	}
	return found
}

// stem is a volume's name without its random token.
func stem(path string) string {
	name := filepath.Base(path)
	return name[:max(0, strings.LastIndex(name, "-"))]
}

// identity is what an update must keep.
func (c census) identity() string {
	if vm := c.domain(vmName); vm != nil {
		return fmt.Sprint(vm.UUID, vm.MACs)
	}
	return ""
}
