package vms

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
)

func pick[T any](luck *rand.Rand, choices ...T) T { return choices[luck.IntN(len(choices))] }

// vary keeps each part of a VM with even odds. A disk never shrinks, and a block volume never grows.
func vary(luck *rand.Rand, vm fleet.VM, round int, cdrom string) fleet.VM {
	vm.State = pick(luck, fleet.Running, fleet.Running, fleet.Stopped)
	vm.CPUs = pick(luck, vm.CPUs, vm.CPUs, 1, 2)
	vm.Memory = pick(luck, vm.Memory, vm.Memory, 64*fleet.MiB, 100*fleet.MiB+fleet.KiB)
	vm.Autostart = pick(luck, vm.Autostart, new(true), nil)
	vm.CloudInit = pick(luck, vm.CloudInit, vm.CloudInit, nil, &fleet.CloudInit{UserData: fleet.NewSecret(fmt.Sprint("#!/bin/round", round))})
	disks := []fleet.Disk{{Name: "root", Image: "./idle.raw"}}
	for _, name := range pick(luck, []string{"a", "b"}, []string{"b", "a"}) {
		size := fleet.Size(8+round) * fleet.MiB
		disk := pick(luck, fleet.Disk{}, fleet.Disk{Size: size}, fleet.Disk{Size: size, Format: fleet.Raw}, fleet.Disk{Size: 8 * fleet.MiB, Pool: "zfs-vms"},
			fleet.Disk{Size: size, Image: "./guest.raw"}, fleet.Disk{Size: size, Image: "./idle.raw", Clone: fleet.Copy}, fleet.Disk{CDROM: cdrom})
		if i := slices.IndexFunc(vm.Disks, func(d fleet.Disk) bool { return d.Name == name }); i >= 0 && luck.IntN(2) == 0 {
			disk = vm.Disks[i]
		}
		if disk != (fleet.Disk{}) {
			disk.Name = name
			disks = append(disks, disk)
		}
	}
	nics := []fleet.NIC{}
	for i := range luck.IntN(3) {
		nics = append(nics, pick(luck, fleet.NIC{}, fleet.NIC{Bridge: "virbr77"}, fleet.NIC{MAC: fmt.Sprint("52:54:00:00:00:1", i)},
			fleet.NIC{Address: fmt.Sprint("192.168.177.", 2+2*luck.IntN(2)+i)}))
	}
	vm.Disks, vm.NICs = disks, pick(luck, vm.NICs, nics)
	return vm
}

// Each VM is the second of one pair and the first of the next.
func TestRandomChangesConverge(t *testing.T) {
	s := newSite(t)
	s.user.Write("guest.raw", string(harness.IdleGuest(1, mib, 2*mib)))
	cdrom := s.Dir + "/tools.iso"
	harness.WriteFile(t, cdrom, strings.Repeat("x", 4096), 0o644)
	rounds := 25
	if harness.Long() {
		rounds = 300
	}
	luck, vm := rand.New(rand.NewPCG(6, 4)), fleet.VM{CPUs: 1, Memory: 64 * fleet.MiB, Wait: fleet.WaitNone, NICs: []fleet.NIC{}}
	for round := range rounds {
		vm = vary(luck, vm, round, cdrom)
		file, err := json.Marshal(fleet.Spec{VMs: map[string]fleet.VM{"web": vm}})
		harness.Check(t, err)
		t.Logf("%s", file)
		s.apply(string(file), "--allow-data-loss")

		now, volumes, reserved := s.domain("web"), 0, 0
		for _, disk := range vm.Disks {
			if disk.CDROM == "" {
				volumes++
			}
			if disk.Image != "" {
				s.expectImage("web", disk.Name, disk.Image)
			}
		}
		for _, nic := range vm.NICs {
			reserved += len(strings.Fields(nic.Address))
		}
		isos := len(now.Devices.Disks) - len(vm.Disks)
		got := fmt.Sprint(now.ID != nil, now.VCPU.Value, now.Memory.Value>>10, isos == 1, len(now.Devices.Interfaces),
			len(s.Volumes("default"))+len(s.Volumes("zfs-vms"))-2*len(s.bases()), strings.Count(s.Virsh("net-dumpxml", "default"), "<host "))
		want := fmt.Sprint(vm.State == fleet.Running, vm.CPUs, int((vm.Memory+fleet.MiB-1)/fleet.MiB), vm.CloudInit != nil, len(vm.NICs), volumes+isos, reserved)
		if got != want {
			t.Fatalf("running, CPUs, MiB, ISO, NICs, volumes and reservations are %s, want %s", got, want)
		}
	}
	s.destroy()
}
