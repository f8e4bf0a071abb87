package fleet

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	maxCPUs      = 255
	minMemory    = 16 * MiB
	maxDisks     = 16
	maxNICs      = 8
	maxSeedFiles = 256
	// maxGuestData keeps a VM's request inside one Temporal payload, sealed or not.
	maxGuestData = 768 * KiB
	maxWait      = Duration(24 * time.Hour)
)

var (
	// A virtio serial number holds 20 characters.
	diskNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,19}$`)
	bridgePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)
	digestPattern   = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	modePattern     = regexp.MustCompile(`^0?[0-7]{3,4}$`)
	ownerPattern    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*(:[A-Za-z0-9_][A-Za-z0-9_.-]*)?$`)
	minionIDPattern = regexp.MustCompile(`^([A-Za-z0-9]|\{\{(name|index)\}\})([A-Za-z0-9_.-]|\{\{(name|index)\}\}){0,200}$`)
)

// Validate checks the request alone, without asking any host.
func (r VMRequest) Validate() Problems {
	return append(r.validateSingle(r.Count), r.VM.validate(r.Targets)...)
}

func (vm VM) validate(targets []Target) Problems {
	var ps Problems
	checkChoice(&ps, "state", vm.State, Running, Stopped)
	checkChoice(&ps, "firmware", vm.Firmware, BIOS, UEFI)
	checkChoice(&ps, "wait", vm.Wait, WaitNone, WaitAddress, WaitSSH, WaitCloudInit)
	checkChoice(&ps, "restart", vm.Restart, RestartAuto, RestartNever)
	if vm.CPUs < 0 || vm.CPUs > maxCPUs {
		ps.add("cpus", "", "%d is not between 1 and %d", vm.CPUs, maxCPUs)
	}
	if vm.Memory != 0 && vm.Memory < minMemory {
		ps.add("memory", "A bare number is MiB; write 2GiB for two gibibytes.", "%s is too little to boot", vm.Memory)
	}
	if vm.MaxUnavailable < 0 {
		ps.add("max_unavailable", "", "%d is less than 1", vm.MaxUnavailable)
	}
	if vm.WaitTimeout > maxWait {
		ps.add("wait_timeout", "", "%s is more than the limit of %s", vm.WaitTimeout, maxWait)
	}
	if vm.StopTimeout > maxWait {
		ps.add("stop_timeout", "", "%s is more than the limit of %s", vm.StopTimeout, maxWait)
	}
	if (vm.Wait == WaitAddress || vm.Wait == WaitSSH) && vm.NICs != nil && len(vm.NICs) == 0 && vm.State != Stopped {
		ps.add("wait", "Add a NIC, or use wait: none.", "a VM with no NIC never gets an address")
	}
	ps = append(ps, validateList("disks", vm.Disks, maxDisks, Disk.validate)...)
	for i, disk := range vm.Disks {
		if disk.Name != "" && slices.ContainsFunc(vm.Disks[:i], func(d Disk) bool { return d.Name == disk.Name }) {
			ps.add(fmt.Sprintf("disks[%d].name", i), "", "there is already a disk named %q", disk.Name)
		}
	}
	ps = append(ps, validateList("nics", vm.NICs, maxNICs, NIC.validate)...)
	if vm.CloudInit != nil {
		ps = append(ps, vm.CloudInit.validate().Under("cloud_init")...)
	}
	if vm.Seed != nil {
		ps = append(ps, vm.Seed.validate(targets).Under("seed")...)
		if !slices.ContainsFunc(vm.Disks, func(d Disk) bool { return d.Image != "" }) {
			ps.add("seed", "Give a disk an image.", "there is no image to seed")
		}
	}
	if size := vm.guestDataSize(); size > maxGuestData {
		ps.add("", "Let the guest download large files.", "cloud_init and seed hold %d KiB together, and the limit is %s", size/KiB, maxGuestData)
	}
	return ps
}

func validateList[T any](field string, items []T, limit int, validate func(T) Problems) Problems {
	var ps Problems
	if len(items) > limit {
		ps.add(field, "", "%d are more than the limit of %d", len(items), limit)
		return ps
	}
	for i, item := range items {
		ps = append(ps, validate(item).Under(fmt.Sprintf("%s[%d]", field, i))...)
	}
	return ps
}

func (d Disk) validate() Problems {
	var ps Problems
	if !diskNamePattern.MatchString(d.Name) {
		ps.add("name", "Use up to 20 letters, digits, '-' and '_'.", "%q is not a valid disk name", d.Name)
	}
	if d.CDROM != "" {
		ps.checkAbsolute("cdrom", d.CDROM, "on the host")
		if d != (Disk{Name: d.Name, CDROM: d.CDROM}) {
			ps.add("cdrom", "", "a CD-ROM takes only a name and a path")
		}
		return ps
	}
	if d.Pool != "" {
		ps.checkName("pool", d.Pool)
	}
	checkChoice(&ps, "format", d.Format, QCOW2, Raw)
	checkChoice(&ps, "clone", d.Clone, Overlay, Copy)
	ps.checkPrintable("image", d.Image)
	switch {
	case d.Image == "" && d.Size == 0:
		ps.add("", "", "a disk needs an image, a size or a cdrom")
	case d.Image == "" && d.SHA256 != "":
		ps.add("sha256", "", "there is no image to check")
	case d.Image == "" && d.Clone != "":
		ps.add("clone", "", "there is no image to clone")
	case d.SHA256 != "" && !digestPattern.MatchString(d.SHA256):
		ps.add("sha256", "", "%q is not 64 hexadecimal digits", d.SHA256)
	case d.Clone == Overlay && d.Format == Raw:
		ps.add("clone", "Use clone: copy, or format: qcow2.", "a raw disk cannot be an overlay")
	}
	return ps
}

func (n NIC) validate() Problems {
	var ps Problems
	if (n.Network != "" && n.Bridge != "") || (n.User && n.Network+n.Bridge != "") {
		ps.add("", "", "a NIC takes only one of network, bridge and user")
	}
	if n.Network != "" {
		ps.checkName("network", n.Network)
	}
	if n.Bridge != "" && !bridgePattern.MatchString(n.Bridge) {
		ps.add("bridge", "", "%q is not the name of an interface", n.Bridge)
	}
	if mac, err := net.ParseMAC(n.MAC); n.MAC != "" && (err != nil || len(mac) != 6) {
		ps.add("mac", "", "%q is not a MAC address such as 52:54:00:12:34:56", n.MAC)
	} else if n.MAC != "" && (mac[0]&1 == 1 || mac[0] == 0xfe) {
		ps.add("mac", "Start it with 52:54:00.", "%s is a multicast or reserved address", n.MAC)
	}
	if address, err := netip.ParseAddr(n.Address); n.Address != "" && (err != nil || !address.Is4()) {
		ps.add("address", "", "%q is not an IPv4 address such as 192.0.2.10", n.Address)
	} else if n.Address != "" && (n.Bridge != "" || n.User) {
		ps.add("address", "Set it in cloud_init.network_config.", "an address can be reserved only on a libvirt network")
	}
	return ps
}

const contentsOnly = "Send the contents: a workflow reads no file of the worker's."

func (c CloudInit) validate() Problems {
	var ps Problems
	for _, file := range [][2]string{
		{"user_data_file", c.UserDataFile}, {"meta_data_file", c.MetaDataFile},
		{"network_config_file", c.NetworkConfigFile}, {"vendor_data_file", c.VendorDataFile},
	} {
		if file[1] != "" {
			ps.add(file[0], contentsOnly, "only a fleet file can name a file")
		}
	}
	for i, key := range c.SSHAuthorizedKeys {
		if !isPublicKey(key) {
			// The text is not shown: it may be a private key.
			ps.add(fmt.Sprintf("ssh_authorized_keys[%d]", i), "Give one line of a .pub file.", "this is not an SSH public key")
		}
	}
	return ps
}

// isPublicKey looks for a key type followed by a blob that begins with the same type.
func isPublicKey(line string) bool {
	fields := strings.Fields(line)
	for i := 1; i < len(fields) && !strings.ContainsAny(strings.TrimSpace(line), "\r\n"); i++ {
		blob, err := base64.StdEncoding.DecodeString(fields[i])
		if err == nil && len(blob) > 4 && strings.HasPrefix(string(blob[4:]), fields[i-1]) {
			return true
		}
	}
	return false
}

func (s Seed) validate(targets []Target) Problems {
	ps := validateList("files", s.Files, maxSeedFiles, SeedFile.validate)
	for i, file := range s.Files[:min(len(s.Files), maxSeedFiles)] {
		if slices.ContainsFunc(s.Files[:i], func(f SeedFile) bool { return f.Path == file.Path }) {
			ps.add(fmt.Sprintf("files[%d].path", i), "", "%q is seeded twice", file.Path)
		}
	}
	if s.SaltMinion != nil {
		ps = append(ps, s.SaltMinion.validate(targets).Under("salt_minion")...)
	}
	return ps
}

func (f SeedFile) validate() Problems {
	var ps Problems
	ps.checkAbsolute("path", f.Path, "in the guest")
	if f.Source != "" {
		ps.add("source", contentsOnly, "only a fleet file can name a file")
	}
	if f.Mode != "" && !modePattern.MatchString(f.Mode) {
		ps.add("mode", "", "%q is not an octal mode such as 0644", f.Mode)
	}
	if f.Owner != "" && !ownerPattern.MatchString(f.Owner) {
		ps.add("owner", "", "%q is not an owner such as 0:0 or root:adm", f.Owner)
	}
	return ps
}

func (m SaltMinion) validate(targets []Target) Problems {
	var ps Problems
	if m.Master == "" {
		ps.add("master", "", "the master's address is needed")
	}
	ps.checkPrintable("master", m.Master)
	if m.ID != "" && !minionIDPattern.MatchString(m.ID) {
		ps.add("id", "Use letters, digits, '-', '_', '.', {{name}} and {{index}}.", "%q is not a valid minion id", m.ID)
	}
	if config := strings.TrimSpace(m.Config.clear); config != "" && config[0] != '{' {
		ps.add("config", "", "must be a map of minion settings")
	}
	if m.AcceptOn != "" && len(targets) > 0 {
		if _, err := FindTarget(targets, Salt, m.AcceptOn); err != nil {
			ps.add("accept_on", "", "%v", err)
		}
	}
	return ps
}

func (vm VM) guestDataSize() Size {
	var secrets []envelope
	if c := vm.CloudInit; c != nil {
		keys := envelope{clear: strings.Join(c.SSHAuthorizedKeys, "")}
		secrets = append(secrets, keys, c.UserData.envelope, c.MetaData.envelope, c.NetworkConfig.envelope, c.VendorData.envelope)
	}
	if vm.Seed != nil {
		for _, file := range vm.Seed.Files {
			secrets = append(secrets, file.Content.envelope)
		}
		if vm.Seed.SaltMinion != nil {
			secrets = append(secrets, vm.Seed.SaltMinion.Config.envelope)
		}
	}
	// What sealing adds is left out, so that a request that passes clear passes sealed.
	const sealOverhead = 40
	total := 0
	for _, secret := range secrets {
		total += len(secret.clear) + max(len(secret.sealed)*3/4-sealOverhead, 0)
	}
	return Size(total)
}

func (ps *Problems) checkAbsolute(field, name, where string) {
	if !path.IsAbs(name) || path.Clean(name) != name || name == "/" {
		ps.add(field, "Start it with /, and leave out . and .. and a final /.", "%q is not a plain absolute path %s", name, where)
		return
	}
	ps.checkPrintable(field, name)
}

func (ps *Problems) checkPrintable(field, text string) {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		ps.add(field, "", "%q holds a control character or is not UTF-8", text)
	}
}
