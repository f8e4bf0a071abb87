package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/engine"
	"github.com/holdfast-vm/holdfast/test/harness"
)

// site is a user of one host, whose calls can be held.
type site struct {
	*harness.Lab
	proxy *harness.Proxy
	user  *harness.User
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{Lab: harness.NewLab(t)}
	s.proxy, s.user = s.NewProxy(), s.NewUser()
	s.user.Setenv("LIBVIRT_DEFAULT_URI", s.proxy.URI)
	s.user.Write("idle.raw", string(harness.IdleGuest(0, 1<<20, 4<<20)))
	s.user.Write("fleet.yaml", `vms: {web: {count: 2, state: stopped, disks: [{name: root, image: ./idle.raw}], cloud_init: {user_data: "#!/bin/echo marker-in-user-data"}}}`)
	return s
}

// hold stops the making of volumes until release is called.
func (s *site) hold(t *testing.T) (release func()) {
	released := make(chan struct{})
	s.proxy.Before(func(packet harness.Packet) harness.Verdict {
		if packet.Proc == "StorageVolCreateXML" {
			<-released
		}
		return harness.Pass
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func TestEngineIsClosedToOthersAndKeepsNoSecret(t *testing.T) {
	s := newSite(t)
	s.user.Run("apply").Expect(0)
	harness.ExpectNowhere(t, "marker-in-user-data", s.user.State)
	harness.Check(t, filepath.WalkDir(s.user.State, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 && (path == s.user.State || filepath.Dir(path) == s.user.State && info.Mode().IsRegular()) {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		return nil
	}))
	ports := 0
	for line := range strings.Lines(harness.Output(t, s.Command("ss", "-Hltnp"))) {
		if !strings.Contains(line, fmt.Sprintf("pid=%d,", s.user.EnginePID())) {
			continue
		}
		ports++
		address := strings.Fields(line)[3]
		for _, stranger := range []credentials.TransportCredentials{insecure.NewCredentials(), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})} {
			conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(stranger),
				grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return s.Dial(ctx, address) }))
			harness.Check(t, err)
			_, err = workflowservice.NewWorkflowServiceClient(conn).GetSystemInfo(t.Context(), &workflowservice.GetSystemInfoRequest{})
			harness.Check(t, conn.Close())
			if !strings.HasPrefix(address, "127.0.0.1:") || err == nil || !strings.Contains(err.Error(), "Unavailable") {
				t.Errorf("without the certificate, %s answers %v", address, err)
			}
		}
	}
	if ports == 0 {
		t.Error("the engine's ports were not found")
	}
}

func TestDetachedWorkIsJoinedWatchedAndCancelled(t *testing.T) {
	s := newSite(t)
	release := s.hold(t)
	id := strings.TrimSpace(s.user.Run("apply", "--detach").Expect(0).Stdout)
	joined := s.user.Start("apply")
	joined.AwaitOutput("web-2")
	joined.Signal(os.Interrupt)
	joined.Wait().Expect(130)
	s.user.Run("status").Expect(0, id, "running")
	s.user.Run("status", id).Expect(0, "web-1")
	s.user.Run("engine", "status").Expect(0, fmt.Sprint(s.user.EnginePID()))

	s.user.Run("cancel", "--detach", id).Expect(0)
	release()
	if result := s.user.Run("watch", id, "--json").Expect(130).Resource("web-1"); result.Status != fleet.Undone || len(s.Domains())+len(s.Volumes("default")) > 0 {
		t.Errorf("the result is %+v, and the host has %q and %q", result, s.Domains(), s.Volumes("default"))
	}
	s.user.Run("watch", "nothing").Expect(2, "no run")
}

func TestWorkOutlivesItsTerminalAndItsEngine(t *testing.T) {
	s := newSite(t)
	release := s.hold(t)
	apply := s.user.Start("apply")
	apply.AwaitOutput("web-2")
	apply.Signal(syscall.SIGHUP)
	apply.Wait()
	release()
	s.user.Run("engine", "stop").Expect(0)
	s.user.Run("watch").Expect(0, "2 created")
	s.user.Run("destroy").Expect(2, "--yes")
	s.user.Run("destroy", "--yes", "web-2").Expect(0, "1 destroyed")

	s.user.Run("engine", "start", "--idle", "1s").Expect(0)
	harness.Eventually(t, "the idle engine to end", func() bool { return s.user.EnginePID() == 0 })
}

func TestJSONIsOneObjectWhateverHappens(t *testing.T) {
	s := newSite(t)
	for file, code := range map[string]int{"vms: [": 2, "vms: {a: {cpu: 1}}": 2, "vms: {a: {nics: [{network: none}]}}": 2, "vms: {a: {nics: [{bridge: none0}], memory: 64}}": 1} {
		s.user.Write("bad.yaml", file)
		if report := s.user.Run("apply", "-f", "bad.yaml", "--json").Expect(code).Report(); report.OK || report.Error == "" {
			t.Errorf("%s: %+v", file, report)
		}
	}
	s.user.Run("plan", "--exit-code", "--json").Expect(3, `"status": "planned"`, `"addresses": []`)
	s.user.Run("apply", "--nonsense").Expect(2)
	s.user.Run("validate", "--json").Expect(0, `"web-2"`, `"memory": "1GiB"`)
}

func TestNoGoroutineOrDescriptorLeaks(t *testing.T) {
	s := newSite(t)
	applies := 30
	if harness.Long() {
		applies = 200
	}
	// Each apply replaces a CD-ROM and a disk, so streams, images and bases all come and go.
	var first engine.Status
	for i := range applies + 10 {
		s.user.Write("idle.raw", string(harness.IdleGuest(byte(i), 1024, 1024)))
		s.user.Write("fleet.yaml", fmt.Sprintf(`vms: {web: {state: stopped, disks: [{name: root, image: ./idle.raw}], cloud_init: {user_data: "#!/bin/echo %d"}}}`, i))
		s.user.Run("apply", "--allow-data-loss").Expect(0)
		if i == 9 {
			first = s.status(t)
		}
	}
	last := s.status(t)
	// Connections and caches come and go, so it may take a moment to settle.
	grown := func() bool {
		return last.Goroutines > first.Goroutines+applies/2 || last.Descriptors > first.Descriptors+10
	}
	for deadline := time.Now().Add(2 * time.Minute); grown() && time.Now().Before(deadline); last = s.status(t) {
		time.Sleep(time.Second)
	}
	t.Logf("over %d applies: %d → %d goroutines, %d → %d descriptors", applies, first.Goroutines, last.Goroutines, first.Descriptors, last.Descriptors)
	if grown() {
		t.Error("they have grown")
	}
}

func (s *site) status(t *testing.T) engine.Status {
	t.Helper()
	status, err := engine.Dir(s.user.State).Status(t.Context())
	harness.Check(t, err)
	return status
}

func TestStepThatFindsTheDiskFullSaysSo(t *testing.T) {
	s := newSite(t)
	s.user.Run("engine", "start").Expect(0)
	harness.Output(t, s.Command("mount", "-t", "tmpfs", "-o", "nr_inodes=1", "full", filepath.Join(s.user.State, "tmp")))
	s.user.Run("apply").Expect(1, "cloud-init ISO", "That disk is full", "undone")
}
