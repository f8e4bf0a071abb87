package vms

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// The states that the scenarios pass through.
var (
	full = &machine{
		cpus: 1, memoryMiB: 64, autostart: true, address: "192.168.177.5", userData: "#cloud-config\nhostname: first\n",
		disks: []disk{
			{name: "main", pool: "default", format: "qcow2", sizeMiB: 8, fromImage: true},
			{name: "scratch", pool: "default", format: "raw", sizeMiB: 4},
		},
	}
	used    = full.with(func(m *machine) { m.disks[0].used, m.disks[1].used = true, true })
	changed = used.with(func(m *machine) {
		m.cpus, m.memoryMiB, m.autostart, m.address, m.userData = 2, 96, false, "192.168.177.6", "#cloud-config\nhostname: second\n"
		m.disks[0].sizeMiB = 16
		m.disks[1] = disk{name: "data", pool: "default", format: "qcow2", sizeMiB: 8, fromImage: true, copied: true}
	})

	onBlockPool = &machine{cpus: 1, memoryMiB: 64, disks: []disk{{name: "main", pool: "zfs-vms", format: "raw", sizeMiB: 8, fromImage: true}}}
	rawCopy     = onBlockPool.with(func(m *machine) { m.disks[0].pool, m.disks[0].copied = "default", true })

	running   = rawCopy.with(func(m *machine) { m.running = true })
	restarted = running.with(func(m *machine) { m.memoryMiB, m.disks[0].sizeMiB = 96, 16 })
)

// scenario is work that a fault interrupts.
type scenario struct {
	name          string
	before, after *machine
	// only narrows the points to those that no other scenario has.
	only func(point) bool
	// doomed fails the creation's last definition, so that the points are those of its undo.
	doomed bool
}

// Within a cycle each scenario starts where the one before it ends.
var cycles = [][]scenario{
	{
		{name: "create", after: full},
		{name: "update", before: used, after: changed},
		{name: "destroy", before: changed},
	},
	{
		{name: "create-on-zfs", after: onBlockPool, only: naming("StorageVol")},
		{name: "destroy-on-zfs", before: onBlockPool, only: naming("StorageVol")},
	},
	{
		{name: "start", after: running, only: naming("DomainCreate")},
		{name: "restart", before: running, after: restarted},
		{name: "destroy-running", before: restarted, only: naming("DomainDestroy", "DomainShutdown")},
	},
	{
		{name: "undo", after: full, doomed: true},
	},
}

func naming(prefixes ...string) func(point) bool {
	return func(p point) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(p.step, prefix) })
	}
}

// point is a moment to strike at: the nth call of a kind, or the first data of the nth upload.
type point struct {
	step string
	nth  int
	// undoing points are counted from the doomed call on, since the number of calls before it varies.
	undoing bool
}

const uploadData = "StorageVolUploadData"

func (p point) String() string { return fmt.Sprintf("%s-%d", p.step, p.nth) }

// locator names the points of one command as its packets go by.
type locator struct {
	mu   sync.Mutex
	seen map[string]int
	// streaming holds the uploads whose data has begun.
	streaming map[string]bool
	scenario  scenario
	undoing   bool
}

func (sc scenario) newLocator() *locator {
	return &locator{seen: map[string]int{}, streaming: map[string]bool{}, scenario: sc}
}

// locate takes the packets on their way to the daemon. Reads change nothing, so
// they are no points, except for downloads, by which uploads are verified.
func (l *locator) locate(packet harness.Packet) (point, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	step := string(packet.Proc)
	switch {
	case packet.Proc == "StorageVolUpload" && packet.Stream && !packet.End && !l.streaming[string(packet.Args)]:
		l.streaming[string(packet.Args)], step = true, uploadData
	case packet.Stream, !packet.Proc.Writes() && packet.Proc != "StorageVolDownload":
		return point{}, false
	}
	l.seen[step]++
	at := point{step, l.seen[step], l.undoing}
	if l.scenario.dooms(packet) && !l.undoing {
		l.undoing = true
		clear(l.seen)
	}
	return at, true
}

// refusal is an error that no retry cures.
var refusal = harness.Fail(1, "internal error: injected failure")

// dooms reports whether the scenario fails this call on purpose.
func (sc scenario) dooms(packet harness.Packet) bool {
	return sc.doomed && strings.HasPrefix(string(packet.Proc), "DomainDefineXML") && packet.Mentions("<disk")
}

// rehearse runs the scenario without a fault, and returns its points. At each
// it stops the work, to check that the host would be safe if it ended there.
func (sc scenario) rehearse(t *testing.T, s *site) (points []point) {
	t.Helper()
	r := s.begin(t, sc.before, sc.after)
	pauses, locator := make(chan held), sc.newLocator()
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		if at, ok := locator.locate(packet); ok {
			return hold(t, pauses, at, packet)
		}
		return harness.Pass
	})
	for command, begun := r.start(r.user, sc.after), !sc.doomed; ; {
		select {
		case paused := <-pauses:
			if found := r.inspect(t).harm(sc.before, sc.after); len(found) > 0 {
				t.Errorf("before %s:%s", paused.at, found)
			}
			// How often the power button is pressed depends on the guest's speed.
			repeated := strings.HasPrefix(paused.at.step, "DomainShutdown") && paused.at.nth > 1
			if begun && !repeated && (sc.only == nil || sc.only(paused.at)) {
				points = append(points, paused.at)
			}
			if sc.dooms(paused.packet) {
				begun = true
				paused.release(refusal)
			} else {
				paused.release(harness.Pass)
			}
		case <-command.Done():
			r.judge(command.Wait(), sc.allowance(mustFinish))
			if len(points) == 0 {
				t.Fatalf("%s has no point to strike at", sc.name)
			}
			t.Logf("%s: %s", sc.name, points)
			return points
		}
	}
}

func (sc scenario) allowance(ofFault allowance) allowance {
	switch {
	case !sc.doomed:
		return ofFault
	case ofFault == mayUndo:
		return mayLeave
	default:
		return max(ofFault, mayUndo)
	}
}
