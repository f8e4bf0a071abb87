package fleet

import (
	"fmt"
	"testing"
)

func TestMembersCountUpwardUnderTheDefaults(t *testing.T) {
	spec := Spec{
		Defaults: VM{CPUs: 4, Memory: 2 * GiB, Disks: []Disk{{Name: "root", Image: "debian-12"}}},
		VMs: map[string]VM{
			"web":   {Count: new(2), CPUs: 2, NICs: []NIC{{MAC: "52:54:00:00:00:FF", Address: "10.0.0.255"}}},
			"blank": {Disks: []Disk{{Name: "main", Size: GiB}}},
		},
	}
	second := spec.Members("web")[1]
	if got := fmt.Sprint(second.Name, " ", second.CPUs, second.Memory, second.NICs, second.Wait); got != "web-2 2 2GiB [{default  false 52:54:00:00:01:00 10.0.1.0}]address" {
		t.Errorf("got %s", got)
	}
	if blank := spec.Members("blank"); len(blank) != 1 || blank[0].Name != "blank" || blank[0].Wait != WaitNone {
		t.Errorf("a VM with nothing to boot is %+v", blank)
	}
}
