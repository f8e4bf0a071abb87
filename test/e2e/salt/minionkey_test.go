package salt

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
	"github.com/holdfast-vm/holdfast/test/standin/saltapi"
)

// The guests have no Salt, so the test reads each one's key from its disk and presents it for it.
func TestOnlyTheSeededKeyIsAccepted(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t)
	user, master := lab.NewUser(), saltapi.Start(t, saltapi.Options{Listener: lab.Listen()})
	user.Write("salt.secret", saltapi.Password)
	user.Write("root/etc/fstab", "")
	user.Write("root/usr/keep", "")
	harness.Output(t, user.Command("mke2fs", "-q", "-t", "ext4", "-d", "root", "guest.raw", "16M"))
	user.Write("fleet.yaml", hosts(master, "")+`  local: {libvirt: "qemu:///system"}
vms:
  web:
    count: 2
    memory: 64
    wait: none
    disks: [{name: root, image: ./guest.raw, format: raw}]
    seed: {salt_minion: {master: salt.example.com, accept_on: master}}
  db:
    state: stopped
    disks: [{name: root, image: ./guest.raw, pool: zfs-vms}]
    seed: {files: [{path: /etc/motd, content: on a block pool}]}
`)
	read := func(vm, file string) string {
		disks, _ := filepath.Glob(filepath.Join(lab.Dir, "pool", vm+"_root-*"))
		return harness.Output(t, exec.Command("debugfs", "-R", "cat "+file, disks[0]))
	}
	seeded := func(vm string) string { return saltapi.Fingerprint(read(vm, "/etc/salt/pki/minion/minion.pub")) }

	master.SignIn("web-2", "an impostor's")
	apply := user.Start("apply", "--json")
	apply.AwaitOutput("web-1 to present its key")
	master.SignIn("web-1", seeded("web-1"))
	outcome := apply.Wait().Expect(1, "another key for web-2")
	equal(t, "web-1's keys", master.Keys("web-1"), saltapi.Keys{Accepted: outcome.Resource("web-1").MinionFingerprint})
	equal(t, "web-2's keys", master.Keys("web-2"), saltapi.Keys{Pending: "an impostor's"})
	equal(t, "web-2", lab.Virsh("domstate", "web-2"), "running")
	if seeded("web-1") == seeded("web-2") {
		t.Error("both VMs have one key")
	}
	harness.ExpectNowhere(t, strings.Split(read("web-1", "/etc/salt/pki/minion/minion.pem"), "\n")[9], user.Dir)
	equal(t, "db's file", harness.Output(t, lab.Command("sh", "-c", "debugfs -R 'cat /etc/motd' /dev/zvol/rpool/vms/db_root-*")), "on a block pool")

	master.SetKeys("web-2", saltapi.Keys{Pending: seeded("web-2")})
	user.Run("apply").Expect(0)
	equal(t, "web-2's keys", master.Keys("web-2"), saltapi.Keys{Accepted: seeded("web-2")})
	user.Run("plan", "--exit-code").Expect(0)

	harness.Output(t, user.Command("sed", "-i", "s/on a block pool/changed/", "fleet.yaml"))
	user.Run("plan", "--exit-code").Expect(0, "not applied", "seeded only when it is made")

	master.SetKeys("web-2", saltapi.Keys{Accepted: "its successor's"})
	user.Run("destroy", "--yes").Expect(0)
	equal(t, "web-1's keys", master.Keys("web-1"), saltapi.Keys{})
	equal(t, "web-2's keys", master.Keys("web-2"), saltapi.Keys{Accepted: "its successor's"})
}
