package terminal

import (
	"cmp"

	"github.com/holdfast-vm/holdfast/fleet"
)

// Valid says what a valid file declares. The spec's counts must be resolved.
func (s *Screen) Valid(path string, spec fleet.Spec) {
	var declared tally
	declared.add(len(spec.VMs), plural(len(spec.VMs), "VM"))
	declared.add(len(spec.Zones), plural(len(spec.Zones), "zone"))
	declared.add(len(spec.Volumes), plural(len(spec.Volumes), "volume"))
	declared.add(len(spec.Networks), plural(len(spec.Networks), "network"))
	declared.add(len(spec.Pools), plural(len(spec.Pools), "pool"))
	s.Say("%s is valid: fleet %s declares %s.", path, spec.Fleet, cmp.Or(declared.String(), "nothing"))
}
