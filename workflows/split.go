package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/holdfast-vm/holdfast/fleet"
)

// entry is one key of a fleet file.
type entry struct {
	kind       fleet.Kind
	name, host string
	count      *int
	// copyTo adds the entry to another spec.
	copyTo func(*fleet.Spec)
}

func entriesOf(spec fleet.Spec) []entry {
	var entries []entry
	for _, name := range sortedKeys(spec.Networks) {
		network := spec.Networks[name]
		entries = append(entries, entry{fleet.KindNetwork, name, network.Host, nil, func(s *fleet.Spec) { put(&s.Networks, name, network) }})
	}
	for _, name := range sortedKeys(spec.Pools) {
		pool := spec.Pools[name]
		entries = append(entries, entry{fleet.KindPool, name, pool.Host, nil, func(s *fleet.Spec) { put(&s.Pools, name, pool) }})
	}
	for _, name := range sortedKeys(spec.VMs) {
		vm := spec.VMs[name]
		entries = append(entries, entry{fleet.KindVM, name, cmp.Or(vm.Host, spec.Defaults.Host), vm.Count, func(s *fleet.Spec) {
			s.Defaults = spec.Defaults
			put(&s.VMs, name, vm)
		}})
	}
	for _, name := range sortedKeys(spec.Zones) {
		zone := spec.Zones[name]
		entries = append(entries, entry{fleet.KindZone, name, zone.Host, nil, func(s *fleet.Spec) { put(&s.Zones, name, zone) }})
	}
	for _, name := range sortedKeys(spec.Volumes) {
		volume := spec.Volumes[name]
		entries = append(entries, entry{fleet.KindVolume, name, volume.Host, volume.Count, func(s *fleet.Spec) { put(&s.Volumes, name, volume) }})
	}
	return entries
}

// chosen returns the entry's resources that names picks. No names pick all.
func (e entry) chosen(names []string) []string {
	return slices.DeleteFunc(fleet.Names(e.name, e.count), func(member string) bool { return !picks(names, e.name, member) })
}

func picks(names []string, entry, resource string) bool {
	return len(names) == 0 || slices.Contains(names, entry) || slices.Contains(names, resource)
}

func entryPath(kind fleet.Kind, name string) string { return string(kind) + "s." + name }

// share is the part of a fleet request that concerns one host.
type share struct {
	Host fleet.Target `json:"host"`
	// Request has the host's entries, and as targets the host and those that its entries may use.
	Request fleet.Request `json:"request"`
}

// maxSharesBytes bounds what a run writes to its history when it hands each
// host its share, with a copy of the defaults in each. Temporal allows 50 MB.
const maxSharesBytes = 20 << 20

// split returns the share of each host that has entries, or of every host, in the order of their names.
func split(ctx workflow.Context, request fleet.Request, everyHost bool) ([]share, error) {
	entries := entriesOf(request.Spec)
	if len(request.Targets) == 0 {
		var err error
		if request.Targets, err = workersHosts(ctx, namedHosts(request.Spec, entries)...); err != nil {
			return nil, err
		}
		if problems := request.Validate(); len(problems) > 0 {
			return nil, problems
		}
	}
	problems := unknownNames(request.Names, entries)
	specs := map[string]*fleet.Spec{}
	for _, e := range entries {
		host, err := fleet.FindTarget(request.Targets, e.kind.HostKind(), e.host)
		if err != nil {
			problems = append(problems, fleet.Problem{Path: entryPath(e.kind, e.name) + ".host", Message: err.Error()})
		} else if len(e.chosen(request.Names)) > 0 {
			specs[host.Name] = cmp.Or(specs[host.Name], &fleet.Spec{})
			e.copyTo(specs[host.Name])
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}

	hosts := slices.Clone(request.Targets)
	slices.SortStableFunc(hosts, func(a, b fleet.Target) int { return cmp.Compare(a.Name, b.Name) })
	hosts = slices.CompactFunc(hosts, func(a, b fleet.Target) bool { return a.Name == b.Name })
	masters := slices.DeleteFunc(slices.Clone(hosts), func(host fleet.Target) bool { return host.Kind != fleet.Salt })
	var shares []share
	var bytes int
	for _, host := range hosts {
		if specs[host.Name] == nil && !everyHost {
			continue
		}
		part := request
		part.Spec, part.Targets = *cmp.Or(specs[host.Name], &fleet.Spec{}), []fleet.Target{host}
		part.Fleet = request.Fleet
		if host.Kind == fleet.Libvirt {
			part.Targets = append(part.Targets, masters...)
		}
		if bytes += sizeOf(part); bytes > maxSharesBytes {
			return nil, fleet.Problems{{
				Path: "defaults", Message: fmt.Sprintf("with a copy for each host, the request is larger than %d MiB", maxSharesBytes>>20),
				Hint: "Split it into several fleets.",
			}}
		}
		shares = append(shares, share{Host: host, Request: part})
	}
	return shares, nil
}

func namedHosts(spec fleet.Spec, entries []entry) []fleet.Target {
	var named []fleet.Target
	master := func(vm fleet.VM) {
		if vm.Seed != nil && vm.Seed.SaltMinion != nil {
			named = append(named, fleet.Target{Name: vm.Seed.SaltMinion.AcceptOn, Kind: fleet.Salt})
		}
	}
	master(spec.Defaults)
	for _, e := range entries {
		named = append(named, fleet.Target{Name: e.host, Kind: e.kind.HostKind()})
		if e.kind == fleet.KindVM {
			master(spec.VMs[e.name])
		}
	}
	return named
}

func unknownNames(names []string, entries []entry) fleet.Problems {
	if len(names) == 0 {
		return nil
	}
	known := map[string]bool{}
	for _, e := range entries {
		known[e.name] = true
		for _, member := range fleet.Names(e.name, e.count) {
			known[member] = true
		}
	}
	var problems fleet.Problems
	for _, name := range names {
		if !known[name] {
			problems = append(problems, fleet.Problem{Message: fmt.Sprintf("the fleet declares nothing named %.80q", name)})
		}
	}
	return problems
}

// inParallel calls do for every share at once, and waits for all. It lets a
// workflow task end whenever the shares begun in it reach launchBytes.
func inParallel(ctx workflow.Context, shares []share, do func(ctx workflow.Context, i int)) {
	all := workflow.NewWaitGroup(ctx)
	var bytes int
	for i, s := range shares {
		size := sizeOf(s)
		if bytes += size; bytes > launchBytes && i > 0 {
			_ = workflow.Sleep(ctx, 1) // after a cancel, do returns at once
			bytes = size
		}
		all.Go(ctx, func(ctx workflow.Context) { do(ctx, i) })
	}
	all.Wait(ctx)
}

func put[V any](entries *map[string]V, name string, value V) {
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[name] = value
}

//workflowcheck:ignore
func sortedKeys[V any](entries map[string]V) []string { return slices.Sorted(maps.Keys(entries)) }

// encode writes one of our own types, which cannot fail. Map keys are sorted.
//
//workflowcheck:ignore
func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

func sizeOf(value any) int { return len(encode(value)) }
