package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestProxyFailsAndCutsCallsBeforeOrAfterTheyTakeEffect(t *testing.T) {
	t.Parallel()
	lab := NewLab(t)
	proxy := lab.NewProxy()
	on := func(volume string, verdict Verdict) Hook {
		return func(p Packet) Verdict {
			if p.Proc == "StorageVolCreateXML" && p.Mentions(volume) {
				return verdict
			}
			return Pass
		}
	}
	create := func(volume string) error {
		_, err := output(exec.Command("virsh", "-c", proxy.URI, "vol-create-as", "default", volume, "1M"))
		return err
	}

	proxy.Before(on("refused", Fail(50, "a planted error")))
	proxy.After(on("unanswered", Cut))
	if err := create("refused"); err == nil || !strings.Contains(err.Error(), "a planted error") {
		t.Errorf("a failed call gave %v", err)
	}
	if err := create("unanswered"); err == nil {
		t.Error("a cut call succeeded")
	}
	Check(t, create("passed"))

	if got := lab.Volumes("default"); !slices.Equal(got, []string{"passed", "unanswered"}) {
		t.Errorf("the pool holds %q", got)
	}
	if got := slices.DeleteFunc(proxy.TakeCalls(), func(p Packet) bool { return p.Proc != "StorageVolCreateXML" }); len(got) != 3 {
		t.Errorf("logged %d creations, want 3", len(got))
	}
}

func TestLabWithholdsDeviceLinksAndSurvivesItsDaemon(t *testing.T) {
	t.Parallel()
	lab := NewLab(t)
	linked := func(volume string) bool {
		return lab.Command("test", "-b", "/dev/zvol/rpool/vms/"+volume).Run() == nil
	}
	lab.SetZvolDelay("never")
	lab.Virsh("vol-create-as", "zfs-vms", "lost", "1M")
	lab.KillDaemon()
	lab.StartDaemon()
	lab.SetZvolDelay("0")
	lab.Virsh("vol-create-as", "zfs-vms", "prompt", "1M")

	Eventually(t, "the link", func() bool { return linked("prompt") })
	if linked("lost") {
		t.Error("a link that was never to come is there")
	}
	if got := lab.Volumes("zfs-vms"); !slices.Equal(got, []string{"lost", "prompt"}) {
		t.Errorf("the pool holds %q", got)
	}
}

func TestUsersReachTheirServersAndNoKVM(t *testing.T) {
	t.Setenv("HOLDFAST_BIN", "/bin/false")
	lab := NewLab(t)
	for user, server := range map[*User]*SSHD{NewUser(t): NewSSHD(t), lab.NewUser(): lab.NewSSHD()} {
		user.Trust(server)
		if got := Output(t, user.Command("ssh", server.Alias, "echo hello")); got != "hello" {
			t.Errorf("ssh printed %q", got)
		}
		if user.Command("sh", "-c", "[ -e /dev/kvm ] && [ ! /dev/kvm -ef /dev/null ]").Run() == nil {
			t.Error("the user sees /dev/kvm")
		}
	}
}

func TestLabLeavesNoProcessBehind(t *testing.T) {
	t.Parallel()
	var daemon string
	t.Run("a lab", func(t *testing.T) {
		pid, err := os.ReadFile(filepath.Join(NewLab(t).Dir, "libvirtd.pid"))
		Check(t, err)
		daemon = strings.TrimSpace(string(pid))
	})
	Eventually(t, "libvirtd to end", func() bool {
		_, err := os.Readlink("/proc/" + daemon + "/exe")
		return err != nil
	})
}
