package fleet

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Names returns the names that an entry stands for: NAME-1 to NAME-count, or NAME alone.
func Names(entry string, count *int) []string {
	if count == nil {
		return []string{entry}
	}
	names := make([]string, min(max(*count, 0), maxCount))
	for i := range names {
		names[i] = entry + "-" + strconv.Itoa(i+1)
	}
	return names
}

// Members returns the VMs of one entry of s.VMs, with defaults and count resolved.
func (s Spec) Members(entry string) []VMRequest {
	vm := overlay(s.Defaults, s.VMs[entry])
	names := Names(entry, vm.Count)
	vm.Count = nil
	members := make([]VMRequest, len(names))
	for i, name := range names {
		member := VMRequest{Header: Header{Name: name, Fleet: s.Fleet}, VM: vm, Index: i + 1}
		member.NICs = slices.Clone(vm.NICs)
		for n := range member.NICs {
			member.NICs[n] = member.NICs[n].countedUp(i)
		}
		members[i] = member.WithDefaults()
	}
	return members
}

// WithDefaults fills in each default that does not depend on the host.
func (r VMRequest) WithDefaults() VMRequest {
	r.Fleet = cmp.Or(r.Fleet, DefaultName)
	r.Index = cmp.Or(r.Index, 1)
	r.VM = overlay(VM{
		State: Running, CPUs: 1, Memory: GiB, NICs: []NIC{{}},
		WaitTimeout: Duration(10 * time.Minute), StopTimeout: Duration(3 * time.Minute),
		Restart: RestartAuto, MaxUnavailable: 1,
	}, r.VM)
	r.Disks, r.NICs = slices.Clone(r.Disks), slices.Clone(r.NICs)
	for i, disk := range r.Disks {
		if disk.CDROM == "" {
			r.Disks[i].Pool = cmp.Or(disk.Pool, "default")
			r.Disks[i].SHA256 = strings.ToLower(disk.SHA256)
		}
	}
	wait := WaitNone
	for i, nic := range r.NICs {
		r.NICs[i] = nic.countedUp(0)
		if nic.Bridge == "" && !nic.User {
			r.NICs[i].Network = cmp.Or(nic.Network, "default")
		}
		if !nic.User && r.State == Running {
			wait = WaitAddress
		}
	}
	r.Wait = cmp.Or(r.Wait, wait)
	return r
}

// countedUp is the NIC of the VM that is n places further along its count.
func (nic NIC) countedUp(n int) NIC {
	if mac, err := net.ParseMAC(nic.MAC); err == nil && len(mac) == 6 {
		low := int(mac[3])<<16 | int(mac[4])<<8 | int(mac[5]) + n
		nic.MAC = fmt.Sprintf("%s:%02x:%02x:%02x", mac[:3], byte(low>>16), byte(low>>8), byte(low))
	}
	if address, err := netip.ParseAddr(nic.Address); err == nil {
		for range n {
			address = address.Next()
		}
		nic.Address = address.String()
	}
	return nic
}

// overlay returns top, with each field that it leaves out taken from base.
func overlay(base, top VM) VM {
	top.CloudInit, top.Seed = overlayOptional(base.CloudInit, top.CloudInit), overlayOptional(base.Seed, top.Seed)
	return overlayFields(base, top)
}

func overlayOptional[T any](base, top *T) *T {
	if base == nil || top == nil {
		return top
	}
	return new(overlayFields(*base, *top))
}

func overlayFields[T any](base, top T) T {
	from, into := reflect.ValueOf(base), reflect.ValueOf(&top).Elem()
	for i := range into.NumField() {
		if into.Field(i).IsZero() {
			into.Field(i).Set(from.Field(i))
		}
	}
	return top
}
