package recovery

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/test/harness"
)

func TestAnySnapshotCanBeRevertedToOrDeleted(t *testing.T) {
	for state, kind := range map[string]fleet.Consistency{"running": fleet.CrashConsistent, "stopped": fleet.Offline} {
		t.Run(state, func(t *testing.T) {
			s := newSite(t)
			s.state = state
			s.apply()
			boot := s.Virsh("domid", "a")
			for _, name := range []string{"oldest", "middle", "newest"} {
				s.write()
				equal(t, "the kind", s.snapshot(name).Snapshot.Consistency, kind)
			}
			s.user.Run("snapshot", "list", "a").Expect(0, "oldest", "middle", "newest", string(kind), "root data")
			s.run("snapshot", "create", "a", "middle").Expect(2, "has a snapshot middle already")
			s.run("snapshot", "revert", "a", "middle").Expect(2, "--allow-data-loss")
			s.run("snapshot", "delete", "a", "other").Expect(2, "has no snapshot other")
			s.grow("data")
			s.write()
			s.delete("middle")
			s.check()
			s.expectNoChange()
			equal(t, "the boot", s.Virsh("domid", "a"), boot)
			equal(t, "layers after a delete", s.layers("root"), 3)

			s.revert("oldest")
			s.write()
			s.snapshot("branch")
			s.revert("newest")
			s.write()
			s.delete("oldest")
			s.check()
			s.delete("branch")
			s.delete("newest")
			s.check()
			equal(t, "the state", s.Virsh("domstate", "a"), map[string]string{"running": "running", "stopped": "shut off"}[state])
			equal(t, "layers without a snapshot", s.layers("data"), map[string]int{"running": 2, "stopped": 1}[state])
			if state == "stopped" {
				equal(t, "the mark's version", s.markOf(s.domain()).Version, 1)
			}
			s.expectNoChange()
			s.snapshot("last")
			s.destroy()
		})
	}
}

func TestSnapshotOutlastsARebuild(t *testing.T) {
	s := newSite(t)
	s.apply()
	s.write()
	s.snapshot("before")
	s.write()
	s.run("rebuild", "a", "--allow-data-loss").Expect(0)
	s.now["root"] = idleImage()
	s.check()
	s.expectNoChange()
	s.revert("before")
	s.check()

	s.extra = ", protect: true"
	s.apply()
	s.extra = ""
	s.run("snapshot", "revert", "a", "before", "--allow-data-loss").Expect(2, "protected")
	s.apply()
	s.destroy()
}

func TestApplyRevertsToItsSnapshotWhenTheWaitIsMissed(t *testing.T) {
	s := newSite(t)
	s.apply()
	s.write()
	s.extra = ", cpus: 2"
	taken := s.apply("--snapshot").Resource("a").Snapshot
	equal(t, "the kind", taken.Consistency, fleet.Offline)
	s.snapshots[taken.Name] = s.now.clone()
	s.write()
	s.check()

	// This guest never takes an address. It writes during its wait, and again is stopped.
	s.user.Write("fleet.yaml", strings.NewReplacer("nics: []", "wait: address, wait_timeout: 1s", "cpus: 2", "cpus: 3").Replace(s.file()))
	good := s.now.clone()
	held, release := s.holdAfter("DomainCreate")
	apply := s.user.Start("apply", "--snapshot", "--json")
	apply.Await("the start", held)
	s.write()
	release()
	result := apply.Wait().Expect(1).Resource("a")
	s.now, s.snapshots[result.Snapshot.Name] = good, good.clone()
	s.check()
	equal(t, "the processors", s.domain().VCPU.Value, 2)
	equal(t, "the state", s.Virsh("domstate", "a"), "running")
}

func TestUEFIVariablesGoWithSnapshotsAndBackups(t *testing.T) {
	s := newSite(t)
	s.state, s.extra = "stopped", ", firmware: uefi"
	s.apply()
	// The guest never runs, so that only this test writes its variables.
	s.Virsh("start", "a", "--paused")
	file := filepath.Join(s.Dir, "lib", strings.TrimPrefix(s.domain().OS.NVRam.NVRam, "/var/lib/libvirt"))
	variables := func() []byte {
		content, err := os.ReadFile(file)
		harness.Check(t, err)
		return content
	}
	s.write()
	s.snapshot("paused")
	s.Virsh("destroy", "a")
	first, second := variables(), append([]byte("other"), variables()[5:]...)
	harness.WriteFile(t, file, string(second), 0o600)
	made := s.backUp()

	s.revert("paused")
	equal(t, "the variables of the snapshot", bytes.Equal(variables(), first), true)
	s.check()
	s.destroy()
	s.restore(made.ID)
	equal(t, "the variables of the backup", bytes.Equal(variables(), second), true)
	s.Virsh("start", "a", "--paused")
	equal(t, "the variables after a start", bytes.Equal(variables(), second), true)
}

func TestWhatOthersHaveMadeIsLeftAlone(t *testing.T) {
	s := newSite(t)
	s.apply()
	s.write()
	s.snapshot("one")

	t.Log("Someone's overlay stands on the snapshot's layer, so that is neither merged into nor deleted.")
	layer := s.markOf(s.domain()).Volumes[0]
	clone := filepath.Join(s.Dir, "pool", "clone.qcow2")
	harness.Output(t, exec.Command("qemu-img", "create", "-f", "qcow2", "-b", layer.Path, "-F", layer.Format, clone))
	before, err := os.ReadFile(layer.Path)
	harness.Check(t, err)
	s.write()
	s.run("snapshot", "delete", "a", "one").Expect(0, "clone.qcow2 stands on it")
	delete(s.snapshots, "one")
	after, err := os.ReadFile(layer.Path)
	harness.Check(t, err)
	equal(t, "the layer is as it was", bytes.Equal(before, after), true)
	harness.Check(t, os.Remove(clone))

	t.Log("Someone's block job refuses a snapshot.")
	s.Virsh("blockcommit", "a", "vda", "--active", "--shallow", "--wait")
	s.run("snapshot", "create", "a", "two").Expect(1, "block job")
	s.Virsh("blockjob", "a", "vda", "--abort")

	t.Log("A chain in the stored definition does not outlast a revert.")
	s.snapshot("two")
	s.write()
	s.snapshot("three")
	s.Virsh("define", s.user.Write("a.xml", s.Virsh("dumpxml", "a")))
	s.revert("two")
	if chain := s.Virsh("dumpxml", "a"); strings.Contains(chain, "file='"+s.layerPath("three")) {
		t.Errorf("the guest runs on the later snapshot: %s", chain)
	}
	s.check()

	t.Log("libvirt's own snapshot does not mix with holdfast's.")
	s.Virsh("snapshot-create-as", "a", "theirs", "--disk-only")
	s.run("snapshot", "create", "a", "four").Expect(2, "libvirt's own snapshot theirs")
}

// layerPath is the file of a snapshot's first disk.
func (s *site) layerPath(snapshot string) string {
	for _, recorded := range s.markOf(s.domain("--inactive")).Snapshots {
		if recorded.Name == snapshot {
			return filepath.Join(s.Dir, "pool", recorded.Layers[0])
		}
	}
	s.t.Fatalf("there is no snapshot %s", snapshot)
	return ""
}

// The pool may lie on another file system than the mark, so the mark's own flush says nothing about it.
func TestDeletedLayerIsFlushedBeforeItIsForgotten(t *testing.T) {
	s := newSite(t)
	s.state = "stopped"
	s.apply()
	s.snapshot("only")
	s.proxy.TakeCalls()
	s.delete("only")
	deletions, unflushed := 0, false
	for _, call := range s.proxy.TakeCalls() {
		switch isWrapper := call.Mentions("holdfast-flush-"); {
		case call.Proc == "StorageVolDelete" && !isWrapper:
			deletions, unflushed = deletions+1, true
		case call.Proc == "StorageVolCreateXML" && isWrapper:
			unflushed = false
		case call.Proc == "DomainSetMetadata" && unflushed:
			t.Fatal("the mark was changed before a deletion had been flushed")
		}
	}
	equal(t, "the deleted layers", deletions, 2)
}
