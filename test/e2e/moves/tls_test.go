package moves

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// issue gives hosts certificates from one new authority.
func (s *site) issue(hosts ...*harness.Hypervisor) {
	dir := harness.Dir(s.t)
	harness.IssueCertificates(s.t, dir, net.ParseIP(s.a.Address), net.ParseIP(s.b.Address))
	for _, name := range []string{"ca-cert", "server-cert", "server-key", "client-cert", "client-key"} {
		content, err := os.ReadFile(filepath.Join(dir, strings.ReplaceAll(name, "-", "")+".pem"))
		harness.Check(s.t, err)
		for _, host := range hosts {
			harness.WriteFile(s.t, filepath.Join(host.Dir, "pki", name+".pem"), string(content), 0o644)
		}
	}
}

// expectMove moves web after a new trial, and looks at the flags with which it was sent.
func (s *site) expectMove(from, to *harness.Hypervisor, withTLS bool) {
	s.t.Helper()
	s.user.Run("engine", "stop").Expect(0)
	from.AwaitWrite("web")
	s.forgetCalls()
	outcome := s.user.Run("move", "web", "--to", to.Name).Expect(0)
	if warned := strings.Contains(outcome.String(), "in the clear"); warned == withTLS {
		s.t.Errorf("with TLS: %t, and yet: %s", withTLS, outcome)
	}
	const tlsFlag = 1 << 16
	for _, call := range s.proxies[from.Name].TakeCalls() {
		if call.Proc != "DomainMigratePerform3Params" || call.Mentions("holdfast-trial-") {
			continue
		}
		if flags := call.Args[len(call.Args)-4:]; (int(flags[1])<<16&tlsFlag != 0) != withTLS {
			s.t.Errorf("with TLS: %t, and the migration had the flags %x", withTLS, flags)
		}
	}
	s.expectLedger(to, "web", 1)
	s.expectBare(from)
}

func TestStreamTakesTLSWhereBothHostsHaveIt(t *testing.T) {
	s := newSite(t, 2)
	s.apply("vms:\n  web: {host: a, " + ledgerVM + "}\n")

	// Only the source has certificates, and then only the destination.
	s.issue(s.a)
	s.expectMove(s.a, s.b, false)
	s.expectMove(s.b, s.a, false)

	s.issue(s.b)
	s.user.Run("engine", "stop").Expect(0)
	s.user.Run("move", "web", "--to", "b").Expect(2, "does not get through", "ertificate")

	s.issue(s.a, s.b)
	s.expectMove(s.a, s.b, true)

	for _, host := range []*harness.Hypervisor{s.a, s.b} {
		path := filepath.Join(host.Dir, "etc", "qemu.conf")
		settings, err := os.ReadFile(path)
		harness.Check(t, err)
		harness.WriteFile(t, path, string(settings)+"migrate_tls_force=1\n", 0o644)
		host.KillDaemon()
		host.StartDaemon()
	}
	s.expectMove(s.b, s.a, true)
}
