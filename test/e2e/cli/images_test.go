package cli

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

func TestDownloadIsTheExactImageOrLeavesNothing(t *testing.T) {
	s := newSite(t)
	packed := harness.Start(t, s.user.Command("sh", "-c", "qemu-img convert -c -O qcow2 idle.raw idle.qcow2; gzip <idle.qcow2")).Wait().Expect(0).Stdout
	var latest atomic.Pointer[string]
	latest.Store(&packed)
	var cuts atomic.Int32
	routes := http.NewServeMux()
	routes.Handle("/moved", http.RedirectHandler("/latest", http.StatusFound))
	routes.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><body>Sign in</body></html>") })
	routes.HandleFunc("/latest", func(w http.ResponseWriter, _ *http.Request) {
		content := *latest.Load()
		fmt.Fprint(w, content[:len(content)/2])
		if w.(http.Flusher).Flush(); cuts.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, content[len(content)/2:])
	})
	listener := s.Listen()
	go func() { _ = http.Serve(listener, routes) }()
	declare := func(path, more string) {
		s.user.Write("fleet.yaml", fmt.Sprintf("vms: {web: {state: stopped, disks: [{name: root, image: 'http://%s%s'%s}]}}", listener.Addr(), path, more))
	}

	for _, bad := range [][3]string{{"/page", "", "an HTML page"}, {"/gone", "", "404"}, {"/moved", ", sha256: '" + strings.Repeat("0", 64) + "'", "its sha256 is"}} {
		declare(bad[0], bad[1])
		s.user.Run("apply").Expect(2, "fleet.yaml:1:", bad[2])
		cached, _ := filepath.Glob(filepath.Join(s.user.State, "cache/*/*.[ip]*"))
		if left := slices.Concat(cached, s.Volumes("default")); len(left) > 0 {
			t.Errorf("%s leaves %q", bad[0], left)
		}
	}

	cuts.Store(0)
	declare("/moved", fmt.Sprintf(", sha256: %x", sha256.Sum256([]byte(packed))))
	s.user.Run("apply").Expect(0)
	harness.Output(t, exec.Command("qemu-img", "compare", s.user.Path("idle.raw"), strings.Fields(s.Virsh("domblklist", "web"))[1]))
	s.user.Run("image", "list").Expect(0, "/moved")
	s.user.Run("image", "prune").Expect(0)
	if list := s.user.Run("image", "list").Expect(0); strings.Contains(list.Stdout, "/moved") {
		t.Errorf("after a prune: %s", list)
	}

	latest.Store(new(string(harness.IdleGuest(1, 1024, 1024))))
	declare("/moved", "")
	s.user.Run("plan", "--exit-code").Expect(0)
}

func TestSecretsInAnImageURLReachOnlyItsServer(t *testing.T) {
	s := newSite(t)
	const password, token = "marker-in-password", "marker-in-token"
	listener := s.Listen()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, given, _ := r.BasicAuth(); given != password || r.URL.Query().Get("token") != token {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			http.ServeFile(w, r, s.user.Path("idle.raw"))
		}))
	}()
	run := func(user string, args ...string) harness.Outcome {
		s.user.Write("fleet.yaml", fmt.Sprintf(`
defaults: {state: stopped}
vms:
  web: {count: 2, disks: [{name: root, image: &image 'http://%s@%s/idle.raw?token=%s'}]}
  db: {disks: [{name: root, image: *image, clone: copy}]}`, user, listener.Addr(), token))
		outcome := s.user.Run(args...)
		if strings.Contains(outcome.String(), "marker-in-") {
			t.Errorf("a secret shows in %s", outcome)
		}
		return outcome
	}

	run("me:wrong-"+password, "apply").Expect(2, "401")
	run("me:"+password, "apply").Expect(0)
	for _, name := range []string{"web-1", "db"} {
		harness.Output(t, exec.Command("qemu-img", "compare", s.user.Path("idle.raw"), strings.Fields(s.Virsh("domblklist", name))[1]))
	}
	run("me:"+password, "plan", "--exit-code").Expect(0)
	if definition := s.Virsh("dumpxml", "db"); strings.Contains(definition, "marker-in-") {
		t.Errorf("a secret shows in %s", definition)
	}
	run("me:"+password, "destroy", "--yes").Expect(0)
	harness.ExpectNowhere(t, password, s.user.State)
	harness.ExpectNowhere(t, token, s.user.State)
}
