package recovery

import (
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// lostMerge is said of a merge that must wait for the next start of its VM. A backup only warns of it.
const lostMerge = "has ended without libvirt's knowing"

// libvirt records a job only after QEMU has begun it. A daemon that dies in between comes back with its earlier record.
func TestMergeThatLibvirtHasLostIsFinishedAfterARestart(t *testing.T) {
	if !harness.Long() {
		t.Skip("it waits out two minutes of retries; `make chaos` runs it")
	}
	s := newSite(t)
	s.apply()
	for _, name := range []string{"one", "two"} {
		s.write()
		s.snapshot(name)
	}
	s.write()
	const record = "/run/libvirt/qemu/a.xml"
	earlier := s.user.Path("record.xml")
	called, send := s.proxy.Hold("DomainBlockCommit")
	answered, release := s.holdAfter("DomainBlockCommit")
	command := s.user.Start("snapshot", "delete", "a", "one")
	command.Await("the commit", called)
	harness.Output(t, s.Command("cp", record, earlier))
	send()
	command.Await("its answer", answered)
	harness.Eventually(t, "the merge to end", func() bool {
		return !strings.Contains(harness.Output(t, s.Command("cat", record)), "<blockjob ")
	})
	s.KillDaemon()
	harness.Output(t, s.Command("cp", earlier, record))
	s.StartDaemon()
	release()
	command.Wait().Expect(1, lostMerge, "Stop the VM and start it again")
	delete(s.snapshots, "one")

	s.write()
	s.Virsh("destroy", "a")
	s.Virsh("start", "a")
	s.checkData(s.domain("--inactive"))
	s.apply()
	s.check()
}
