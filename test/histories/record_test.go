package histories

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"

	"github.com/holdfast-vm/holdfast/test/harness"
	"github.com/holdfast-vm/holdfast/test/standin/saltapi"
	"github.com/holdfast-vm/holdfast/test/standin/smartos"
)

// recorder adds a set of histories, and leaves those of earlier releases alone.
type recorder struct {
	*harness.User
	t *testing.T
	// kept holds the start of each run that has been seen, and shapes the series of events that have been written.
	kept   map[time.Time]bool
	shapes map[string]bool
}

func newRecorder(t *testing.T, user func() *harness.User) *recorder {
	t.Helper()
	if os.Getenv("HOLDFAST_RECORD") == "" {
		t.Skip("`make histories` records")
	}
	return &recorder{User: user(), t: t, kept: map[time.Time]bool{}, shapes: map[string]bool{}}
}

// run runs a command on the file, and keeps the histories that it made.
func (r *recorder) run(scene, file string, code int, args ...string) {
	r.t.Helper()
	r.Write("fleet.yaml", file)
	r.Run(args...).Expect(code)
	r.keep(scene)
}

// interrupt presses Ctrl-C on an apply of the file, once ready has returned.
func (r *recorder) interrupt(scene, file string, ready func(*harness.Process), release func()) {
	r.t.Helper()
	r.Write("fleet.yaml", file)
	apply := r.Start("apply")
	ready(apply)
	apply.Signal(os.Interrupt)
	harness.Eventually(r.t, "the cancel to reach the resource", func() bool {
		return slices.ContainsFunc(r.Histories(strings.Split(scene, "-")[0]+"/"), func(history harness.History) bool {
			return slices.ContainsFunc(history.Events, func(event *historypb.HistoryEvent) bool {
				return event.GetWorkflowExecutionCancelRequestedEventAttributes() != nil
			})
		})
	})
	release()
	apply.Wait().Expect(130)
	r.keep(scene)
}

func (r *recorder) keep(scene string) {
	r.t.Helper()
	time.Sleep(2 * time.Second) // the list of runs follows them with a delay
	for _, history := range r.Histories("") {
		started, shape := history.Events[0].GetEventTime().AsTime(), history.Type
		for _, event := range history.Events {
			shape += fmt.Sprint(event.GetEventType(), event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName())
		}
		if r.kept[started] || r.shapes[shape] {
			continue
		}
		r.kept[started], r.shapes[shape] = true, true
		text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&historypb.History{Events: history.Events})
		harness.Check(r.t, err)
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err = packer.Write(text)
		harness.Check(r.t, err)
		harness.Check(r.t, packer.Close())
		name := fmt.Sprintf("%s-%s-%d.json.gz", scene, history.Type, len(r.shapes))
		harness.WriteFile(r.t, filepath.Join("testdata", os.Getenv("HOLDFAST_RECORD"), name), packed.String(), 0o644)
	}
}

func TestRecordVMs(t *testing.T) {
	var lab *harness.Lab
	r := newRecorder(t, func() *harness.User { lab = harness.NewLab(t); return lab.NewUser() })
	master := saltapi.Start(t, saltapi.Options{Listener: lab.Listen()})
	r.Write("salt.secret", saltapi.Password)
	r.Write("idle.raw", string(harness.IdleGuest(0, 1<<20, 4<<20)))
	r.Link("guest.qcow2", harness.TinyImage(t))
	file := func(web, more string) string {
		return fmt.Sprintf(`fleet: lab
networks: {back: {mode: isolated, subnet: 10.77.0.0/24}}
pools: {fast: {path: %q}}
defaults: {memory: 64, wait: none, cloud_init: {user_data: "#!/bin/true"}, nics: [{network: back, address: 10.77.0.10}]}
vms:
  web: {count: 2, disks: [{name: root, image: ./idle.raw, pool: fast}], %s}
  %s`, lab.Dir+"/fast", web, more)
	}
	const db = "db: {memory: 192, wait: address, nics: [{network: default}], disks: [{name: root, image: ./guest.qcow2, pool: zfs-vms}]}"
	lab.SetZvolDelay("1")
	r.run("vm-plan", file("", db), 0, "plan")
	r.run("vm-create", file("", db), 0, "apply")
	r.run("vm-list", file("", db), 0, "list")
	r.run("vm-unchanged", file("", db), 0, "apply")
	r.run("vm-live", file("autostart: true", db), 0, "apply")
	r.run("vm-rolling", file("memory: 96", db), 0, "apply")
	r.run("vm-undo-update", file("memory: 128, nics: [{bridge: nowhere0}]", db), 1, "apply")
	r.run("vm-refused", file("memory: 128, restart: never", db), 2, "apply")
	r.run("vm-prune", file("memory: 96", ""), 0, "apply", "--prune", "--allow-data-loss")
	r.run("vm-undo-create", file("memory: 96", "bad: {nics: [{bridge: nowhere0}], disks: [{name: root, image: ./idle.raw}]}"), 1, "apply")
	lab.SetZvolDelay("never")
	r.interrupt("vm-cancel", file("memory: 96", db), func(apply *harness.Process) { apply.AwaitOutput("to appear") }, func() {})
	r.run("vm-destroy", file("", ""), 0, "destroy", "--yes")

	r.Write("root/etc/os-release", "ID=debian\n")
	r.Write("root/usr/keep", "")
	harness.Output(t, r.Command("mke2fs", "-q", "-t", "ext4", "-d", "root", "seeded.raw", "16M"))
	seeded := fmt.Sprintf(`hosts: {local: {libvirt: "qemu:///system"}, master: {salt: %q, username: ops, password_file: ./salt.secret}}
vms: {minion: {memory: 64, wait: none, disks: [{name: root, image: ./seeded.raw}], seed: {salt_minion: {master: salt.example.com, accept_on: master}}}}`, master.URL)
	master.SignIn("minion", "an impostor's")
	r.run("vm-seed", seeded, 1, "apply")
	r.run("vm-unseed", seeded, 0, "destroy", "--yes")
}

func TestRecordZones(t *testing.T) {
	r := newRecorder(t, func() *harness.User { return harness.NewUser(t) })
	host := smartos.Host(r.InstallSmartOS())
	spoilUpdate := func(mode smartos.Mode) {
		harness.Check(t, host.Edit(func(state *smartos.State) { state.Faults = []smartos.Fault{{Skip: 2, Mode: mode}} }))
	}
	example := func(name string) string {
		text, err := os.ReadFile(harness.Checkout("examples", name))
		harness.Check(t, err)
		return string(text)
	}
	one, two := example("bhyve-one-disk.yaml"), example("bhyve-two-disks.yaml")
	r.run("zone-create", one, 0, "apply")
	spoilUpdate(smartos.Fail)
	r.run("zone-undo", two, 1, "apply")
	spoilUpdate(smartos.HoldAfter)
	r.interrupt("zone-cancel", strings.Replace(two, "size: 4096", "size: 2048", 1), func(apply *harness.Process) {
		apply.Await("the call to be held", func() bool { _, err := os.Stat(host.HeldFile()); return err == nil })
	}, func() { harness.Check(t, os.Remove(host.HeldFile())) })
	r.run("zone-destroy", two, 0, "destroy", "--yes")
	r.run("zone-create", one, 0, "apply")
	r.run("zone-update", two, 0, "apply")
}

func TestRecordSalt(t *testing.T) {
	r := newRecorder(t, func() *harness.User { return harness.NewUser(t) })
	master := saltapi.Start(t, saltapi.Options{})
	machine := master.AddMachine("node")
	r.Write("salt.secret", saltapi.Password)
	file := fmt.Sprintf("hosts: {master: {salt: %q, username: ops, password_file: ./salt.secret}}\nvolumes: {data: {minion: node, sparse_loop: {size: 64}}}", master.URL)
	r.run("job", file, 0, "salt", "run", "node", "test.ping")
	r.run("job-no-minion", file, 1, "salt", "run", "nobody", "test.ping")
	mend := machine.Break("mkfs")
	r.run("volume-undo", file, 1, "apply")
	mend()
	before := len(machine.Commands("mkfs"))
	r.interrupt("volume-cancel", file, func(apply *harness.Process) {
		apply.Await("mkfs", func() bool { return len(machine.Commands("mkfs")) > before })
	}, machine.Hold("mkfs"))
	r.run("volume-create", file, 0, "apply")
	machine.Reboot()
	r.run("volume-attach", file, 0, "apply")
	r.run("volume-destroy", file, 0, "destroy", "--yes")
}
