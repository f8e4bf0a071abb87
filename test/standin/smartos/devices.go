package smartos

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/uuid"
)

var (
	nicTags    = []string{"admin", "external", "trunk"}
	diskModels = map[any][]string{"bhyve": {"virtio", "ahci", "nvme"}, "kvm": {"virtio", "scsi", "ide"}}
)

func (s *State) changedNICs(zone, payload Object) ([]Object, Reply) {
	had := objects(zone["nics"])
	seen := slices.Clone(had)
	for _, nic := range objects(payload["add_nics"]) {
		if nic["vrrp_vrid"] != nil {
			nic["mac"] = fmt.Sprintf("00:00:5e:00:01:%02x", num(nic["vrrp_vrid"]))
		}
		random := uuid.New()
		nic["mac"] = cmp.Or(str(nic["mac"]), net.HardwareAddr(append([]byte{2}, random[:5]...)).String())
		if isHVM(zone) && nic["model"] == nil && len(seen) > 0 {
			nic["model"] = seen[0]["model"]
		}
		if nic["model"] = cmp.Or(nic["model"], payload["nic_driver"], zone["nic_driver"]); isHVM(zone) && nic["model"] == nil {
			return nil, failure("missing .model option for NIC: %s", nic["mac"])
		}
		if index(seen, "mac", str(nic["mac"])) >= 0 {
			return nil, failure("Cannot add multiple NICs with the same MAC: %s", nic["mac"])
		}
		for n := 0; n == 0 || index(seen, "interface", str(nic["interface"])) >= 0; n++ {
			nic["interface"] = fmt.Sprint("net", n)
		}
		seen = append(seen, nic)
	}
	var primary any
	for _, nic := range slices.Concat(objects(payload["update_nics"]), objects(payload["add_nics"])) {
		if nic["primary"] == false && index(had, "mac", str(nic["mac"])) >= 0 {
			return nil, failure("invalid value for NIC's primary flag: false (must be true)")
		} else if nic["primary"] == true {
			primary = nic["mac"]
		}
	}
	nics, known := changed(had, payload, "nics", "mac")
	if !known {
		return nil, failure("There is no existing NIC with that mac address")
	}
	for _, nic := range nics {
		if primary != nil && nic["mac"] != primary {
			delete(nic, "primary")
		}
		if reply := s.settleNIC(zone, nic); reply.Code != 0 {
			return nil, reply
		}
	}
	return nics, Reply{}
}

// settleNIC checks a nic, and derives the old keys from ips and gateways.
func (s *State) settleNIC(zone, nic Object) Reply {
	if !slices.Contains(nicTags, str(nic["nic_tag"])) {
		return failure("Invalid nic tag %q", str(nic["nic_tag"]))
	}
	for id, other := range s.Zones {
		if id != zone["uuid"] && index(objects(other["nics"]), "mac", str(nic["mac"])) >= 0 {
			return failure("Conflict detected with another vm, please check the MAC, IP, and VRID")
		}
	}
	if bits, _ := net.IPMask(net.ParseIP(str(nic["netmask"])).To4()).Size(); nic["ips"] == nil && nic["ip"] != nil {
		nic["ips"] = []any{strings.TrimSuffix(fmt.Sprintf("%s/%d", nic["ip"], bits), "/0")}
	}
	if nic["gateways"] == nil && nic["gateway"] != nil {
		nic["gateways"] = []any{nic["gateway"]}
	}
	for _, ip := range slices.Backward(strs(nic["ips"])) {
		switch prefix, err := netip.ParsePrefix(ip); {
		case ip == "dhcp":
			nic["ip"] = ip
		case err != nil && ip != "addrconf":
			return failure("Invalid IP for NIC: %s", ip)
		case prefix.Addr().Is4():
			nic["ip"], nic["netmask"] = prefix.Addr().String(), net.IP(net.CIDRMask(prefix.Bits(), 32)).String()
		}
	}
	if gateways := strs(nic["gateways"]); len(gateways) > 0 {
		nic["gateway"] = gateways[0]
	}
	return Reply{}
}

func diskSpace(disks []Object) (total int) {
	for _, disk := range disks {
		total += num(disk["size"])
	}
	return total
}

// automaticReservation is a volume's size and ZFS's overhead for it.
func automaticReservation(disk Object) int { return num(disk["size"]) + num(disk["size"])*323/10240 }

// replaceDisks destroys volumes first, and names new ones by what was free before it did.
func (s *State) replaceDisks(zone, payload Object) Reply {
	before := objects(zone["disks"])
	disks := slices.DeleteFunc(slices.Clone(before), func(disk Object) bool { return slices.Contains(strs(payload["remove_disks"]), str(disk["path"])) })
	zone["disks"] = list(disks)
	for _, sent := range objects(payload["add_disks"]) {
		disk := store(Object{"boot": false}, sent)
		if disk["model"] == nil && len(before) > 0 {
			disk["model"] = before[0]["model"]
		}
		if disk["model"] = cmp.Or(disk["model"], payload["disk_driver"], zone["disk_driver"]); !slices.Contains(diskModels[zone["brand"]], str(disk["model"])) {
			return failure("missing or invalid .model option for disk")
		}
		if borrowed := sent["media"] == "cdrom" || sent["nocreate"] == true; borrowed {
			disk["path"] = cmp.Or(str(disk["path"]), "undefined")
		} else if reply := s.makeVolume(zone, disk, before, diskSpace(disks)); reply.Code != 0 {
			return reply
		}
		if zone["brand"] == "bhyve" {
			if reply := placeDisk(disk, before); reply.Code != 0 {
				return reply
			}
		}
		before, disks = append(before, disk), append(disks, disk)
	}
	zone["disks"] = list(disks)
	return Reply{}
}

func (s *State) makeVolume(zone, disk Object, named []Object, used int) Reply {
	if disk["path"] != nil {
		return failure("you cannot specify a path for a disk unless you set nocreate=true")
	}
	if image := s.Installed[str(disk["image_uuid"])]; image != nil {
		if disk["image_size"] = image["image_size"]; disk["size"] == nil || zone["brand"] == "kvm" {
			disk["size"] = image["image_size"]
		}
	}
	separator := map[any]string{"bhyve": "/", "kvm": "-"}[zone["brand"]]
	for n := 0; n == 0 || index(named, "path", str(disk["path"])) >= 0; n++ {
		disk["zfs_filesystem"] = fmt.Sprintf("zones/%s%sdisk%d", zone["uuid"], separator, n)
		disk["path"] = "/dev/zvol/rdsk/" + str(disk["zfs_filesystem"])
	}
	// A new zone without a limit gets the room that its disks need, and no more.
	id := str(zone["uuid"])
	if room := s.Room[id]; zone["brand"] == "bhyve" && used+num(disk["size"]) > room && (room > 0 || s.Zones[id] != nil) {
		return failure("first of 1 error: Command failed: cannot create '%s': out of space", disk["zfs_filesystem"])
	}
	for key, value := range (Object{"zpool": "zones", "compression": "off", "block_size": 8192, "refreservation": automaticReservation(disk)}) {
		disk[key] = cmp.Or(disk[key], value)
	}
	return Reply{}
}

func placeDisk(disk Object, others []Object) Reply {
	if disk["uuid"] = cmp.Or(str(disk["uuid"]), uuid.NewString()); index(others, "uuid", str(disk["uuid"])) >= 0 {
		return failure("duplicate disk uuid %s", disk["uuid"])
	}
	if disk["pci_slot"] != nil && index(others, "pci_slot", str(disk["pci_slot"])) >= 0 {
		return failure("VM has multiple disks in pci_slot %s", disk["pci_slot"])
	}
	for n := 0; disk["pci_slot"] == nil; n++ {
		if slot := fmt.Sprint("0:4:", n); index(others, "pci_slot", slot) < 0 {
			disk["pci_slot"] = slot
		}
	}
	return Reply{}
}

func (s *State) updateDisks(zone, payload Object) Reply {
	disks := objects(zone["disks"])
	for _, update := range objects(payload["update_disks"]) {
		i := index(disks, "path", str(update["path"]))
		if i < 0 {
			return crash
		}
		switch was, size := num(disks[i]["size"]), num(update["size"]); {
		case size > 0 && size < was && update["dangerous_allow_shrink"] != true:
			return failure("first of 1 error: cannot resize disk: new size must be greater than current size. (%d > %d)", was, size)
		case size > was && diskSpace(disks)+size-was > s.Room[str(zone["uuid"])]:
			return failure("first of 1 error: Command failed: cannot set property: size is greater than available space")
		}
		delete(update, "media")
		store(disks[i], update)
	}
	return Reply{}
}

// applyRoom comes after the number has been saved, so a refusal leaves that number showing.
func (s *State) applyRoom(zone Object) Reply {
	disks := objects(zone["disks"])
	if room := num(zone["flexible_disk_size"]); room > 0 && room < diskSpace(disks) {
		return failure("first of 1 error: Command failed: cannot set property: size is less than current used or reserved space")
	}
	s.Room[str(zone["uuid"])] = num(zone["flexible_disk_size"])
	for _, disk := range disks {
		if zone["brand"] == "bhyve" && disk["zfs_filesystem"] != nil {
			disk["refreservation"] = automaticReservation(disk)
		}
	}
	return Reply{}
}
