package fleet

import (
	"fmt"
	"net/netip"
	"regexp"
)

var (
	datasetPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.:-]*(/[A-Za-z0-9_][A-Za-z0-9_.:-]*)*$`)
	domainPattern  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,200}$`)
)

func (n Network) validate() Problems {
	var ps Problems
	checkChoice(&ps, "mode", n.Mode, NAT, Isolated)
	subnet, err := netip.ParsePrefix(n.Subnet)
	switch {
	case err != nil || !subnet.Addr().Is4():
		ps.add("subnet", "", "%q is not an IPv4 subnet such as 192.0.2.0/24", n.Subnet)
	case subnet.Bits() < 16 || subnet.Bits() > 29:
		ps.add("subnet", "", "%s is not between /16 and /29", subnet)
	case subnet != subnet.Masked():
		ps.add("subnet", fmt.Sprintf("Write %s.", subnet.Masked()), "%s is an address, not a subnet", subnet)
	}
	if n.Domain != "" && !domainPattern.MatchString(n.Domain) {
		ps.add("domain", "", "%q is not a DNS domain", n.Domain)
	}
	return ps
}

func (p Pool) validate() Problems {
	var ps Problems
	switch {
	case (p.Path == "") == (p.ZFS == ""):
		ps.add("", "", "a pool takes one of path and zfs")
	case p.Path != "":
		ps.checkAbsolute("path", p.Path, "on the host")
	case !datasetPattern.MatchString(p.ZFS):
		ps.add("zfs", "", "%q is not a dataset such as rpool/vms", p.ZFS)
	}
	return ps
}

// validateAddressing finds MACs and addresses that two NICs on one host would share.
func (r Request) validateAddressing() Problems {
	var ps Problems
	holders := map[string]string{}
	for _, entry := range sortedKeys(r.VMs) {
		reported := len(ps)
		for _, vm := range r.Members(entry) {
			host := vm.Host
			if target, err := FindTarget(r.Targets, Libvirt, host); err == nil {
				host = target.Name
			}
			hold := func(path, scope, value string) {
				key := host + "/" + scope + "/" + value
				if holder, taken := holders[key]; taken && value != "" && len(ps) == reported {
					ps.add(path, "Under a count, MACs and addresses count upward.", "%s and %s would both get %s", holder, vm.Name, value)
				}
				holders[key] = vm.Name
			}
			for i, nic := range vm.NICs {
				path := fmt.Sprintf("vms.%s.nics[%d]", entry, i)
				hold(path+".mac", "", nic.MAC)
				hold(path+".address", nic.Network, nic.Address)
			}
		}
	}
	return ps
}
