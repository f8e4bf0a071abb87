package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Limits on a request. Each is well above what a real fleet needs.
const (
	maxCount     = 2000
	maxResources = 5000
	maxParallel  = 256
	maxNameBytes = 63
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// Validate checks the request alone, without asking any host. Hosts are
// checked against Targets when there are any.
func (r Request) Validate() Problems {
	problems := validateScope(r.Fleet, r.Targets)
	if r.Parallel < 0 || r.Parallel > maxParallel {
		problems.add("parallel", "", "%d is not between 1 and %d", r.Parallel, maxParallel)
	}
	if r.Prune && r.Fleet == "" {
		problems.add("fleet", "Name the fleet, so that another file's resources are not taken for strays.", "pruning needs an explicit fleet name")
	}
	if r.Defaults.Count != nil {
		problems.add("defaults.count", "Set it on each VM.", "a count cannot be a default")
	}
	if total := r.size(); total > maxResources {
		problems.add("", "Split it into several fleets.", "%d resources are more than the limit of %d in one fleet", total, maxResources)
		return problems
	}
	check := entryChecker{targets: r.Targets, problems: &problems, taken: map[string]string{}}
	for _, name := range sortedKeys(r.Networks) {
		check.entry(KindNetwork, name, r.Networks[name].Host, nil, r.Networks[name].validate())
	}
	for _, name := range sortedKeys(r.Pools) {
		check.entry(KindPool, name, r.Pools[name].Host, nil, r.Pools[name].validate())
	}
	for _, name := range sortedKeys(r.VMs) {
		vm := overlay(r.Defaults, r.VMs[name])
		check.entry(KindVM, name, vm.Host, vm.Count, vm.validate(r.Targets))
	}
	for _, name := range sortedKeys(r.Zones) {
		check.entry(KindZone, name, r.Zones[name].Host, nil, r.Zones[name].validate())
	}
	for _, name := range sortedKeys(r.Volumes) {
		check.entry(KindVolume, name, r.Volumes[name].Host, r.Volumes[name].Count, r.Volumes[name].validate())
	}
	if len(problems) == 0 {
		problems = r.validateAddressing()
	}
	return problems
}

func (s Spec) size() int {
	total := len(s.Networks) + len(s.Pools) + len(s.Zones)
	counted := func(count *int) int {
		if count == nil || *count < 0 || *count > maxCount {
			return 1
		}
		return *count
	}
	for _, name := range sortedKeys(s.VMs) {
		total += counted(s.VMs[name].Count)
	}
	for _, name := range sortedKeys(s.Volumes) {
		total += counted(s.Volumes[name].Count)
	}
	return total
}

// entryChecker checks what every kind of entry has: a name, a host and a count.
type entryChecker struct {
	targets  []Target
	problems *Problems
	taken    map[string]string
}

func (c entryChecker) entry(kind Kind, entry, host string, count *int, problems Problems) {
	path := string(kind) + "s." + entry
	if count != nil && (*count < 0 || *count > maxCount) {
		problems.add("count", "", "%d is not between 0 and %d", *count, maxCount)
		count = nil
	}
	names := Names(entry, count)
	problems.checkName("", append([]string{entry}, names...)[len(names)])
	if len(c.targets) > 0 {
		target, err := FindTarget(c.targets, kind.HostKind(), host)
		if err != nil {
			problems.add("host", "", "%v", err)
		}
		host = target.Name
	}
	for _, name := range names {
		key := string(kind) + "/" + host + "/" + name
		if other, taken := c.taken[key]; taken {
			problems.add("", "Rename one of them.", "the name %s is also given by %s", name, other)
			break
		}
		c.taken[key] = path
	}
	*c.problems = append(*c.problems, problems.Under(path)...)
}

// FindTarget picks the host that an entry names, or the only one of its kind.
func FindTarget(targets []Target, kind HostKind, name string) (Target, error) {
	var names []string
	var only Target
	for _, target := range targets {
		switch {
		case target.Name == name && target.Kind != kind:
			return Target{}, fmt.Errorf("host %s is a %s host, and this needs a %s host", name, target.Kind, kind)
		case target.Name == name:
			return target, nil
		case target.Kind == kind:
			names, only = append(names, target.Name), target
		}
	}
	switch {
	case len(names) == 0:
		return Target{}, fmt.Errorf("there is no %s host", kind)
	case name != "":
		return Target{}, fmt.Errorf("there is no host %q; the %s hosts are %s", name, kind, strings.Join(names, ", "))
	case len(names) > 1:
		return Target{}, fmt.Errorf("name one of the %s hosts: %s", kind, strings.Join(names, ", "))
	}
	return only, nil
}

func (h Header) validate() Problems {
	problems := validateScope(h.Fleet, h.Targets)
	problems.checkName("name", h.Name)
	return problems
}

func (h Header) validateSingle(count *int) Problems {
	problems := h.validate()
	if count != nil {
		problems.add("count", "Start ApplyFleet for a counted entry.", "this workflow takes one resource")
	}
	return problems
}

func validateScope(fleet string, targets []Target) Problems {
	var problems Problems
	problems.checkName("fleet", cmp.Or(fleet, DefaultName))
	for i, target := range targets {
		problems.checkName("hosts."+target.Name, target.Name)
		if !slices.Contains([]HostKind{Libvirt, SmartOS, Salt}, target.Kind) {
			problems.add(fmt.Sprintf("targets[%d].kind", i), "", "%q is not one of libvirt, smartos, salt", target.Kind)
		}
	}
	return problems
}

func (ps *Problems) checkName(path, name string) {
	switch {
	case name == "":
		ps.add(path, "", "a name is needed")
	case len(name) > maxNameBytes:
		ps.add(path, "", "the name %.20q… is longer than %d characters", name, maxNameBytes)
	case !namePattern.MatchString(name):
		ps.add(path, "Use letters, digits, '-', '_' and '.', and start with a letter or digit.", "%q is not a valid name", name)
	}
}

// checkChoice accepts the empty value, which stands for the default.
func checkChoice[T ~string](ps *Problems, path string, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	ps.add(path, "", "%q is not one of %s", value, strings.Join(names, ", "))
}

//workflowcheck:ignore
func sortedKeys[V any](entries map[string]V) []string { return slices.Sorted(maps.Keys(entries)) }
