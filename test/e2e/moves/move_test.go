package moves

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// The guest numbers the blocks of its second disk for as long as it lives, and syncs each.
const writeForEver = `ip address add 192.0.2.50/24 dev eth1; ip link set eth1 up
(n=0; while :; do printf '%4095d\n' $n | dd of=/dev/vdb bs=4096 seek=$n conv=fsync 2>/dev/null; n=$((n+1)); echo $n >/n.new; mv /n.new /n; usleep 100000; done) </dev/null >/dev/null 2>&1 &
until [ -e /n ]; do usleep 100000; done`

func TestWritingGuestKeepsItsConnectionThereAndBack(t *testing.T) {
	s := newSite(t, 2)
	s.user.Link("guest.qcow2", harness.TinyImage(t))
	address := s.apply(`vms:
  web: {host: a, memory: 192, disks: [{name: root, image: guest.qcow2}, {name: data, size: 64}], nics: [{network: default}, {bridge: lan}]}
`).Resource("web").Addresses[0]
	s.a.Shell(address, writeForEver)

	var conn net.Conn
	harness.Eventually(t, "the guest on the bridge", func() bool {
		conn, _ = s.a.Dial(t.Context(), "192.0.2.50:23")
		return conn != nil
	})
	defer conn.Close()
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	answers := bufio.NewReader(conn)
	ask := func(command string) string {
		t.Helper()
		_, err := fmt.Fprintln(conn, command)
		harness.Check(t, err)
		answer, err := answers.ReadString('\n')
		harness.Check(t, err)
		return strings.TrimSpace(answer)
	}
	boot, uuid := ask("cat /proc/sys/kernel/random/boot_id"), s.a.Virsh("domuuid", "web")

	for _, way := range [][2]*harness.Hypervisor{{s.a, s.b}, {s.b, s.a}} {
		from, to := way[0], way[1]
		before := ask("cat /n")
		moved := s.user.Run("move", "web", "--to", to.Name, "--json").Expect(0, "in the clear", "a network default of its own").Resource("web")
		s.expectOn(to, "web", "running")
		s.expectBare(from)
		if moved.Host != to.Name || moved.Restart || to.Virsh("domuuid", "web") != uuid || ask("cat /proc/sys/kernel/random/boot_id") != boot {
			t.Fatalf("the guest is another one on %s: %+v", to.Name, moved)
		}
		harness.Eventually(t, "another write", func() bool { return ask("cat /n") != before })
		const compare = `n=$(cat /n); [ "$(dd if=/dev/vdb bs=4096 count=$n iflag=direct 2>/dev/null | tr -d ' ' | md5sum)" = "$(seq 0 $((n-1)) | md5sum)" ]; echo $?`
		if ask(compare) != "0" {
			t.Fatalf("the disk is wrong on %s", to.Name)
		}
		if planned := s.user.Run("plan", "--exit-code", "--json").Expect(0).Resource("web"); !slices.Contains(planned.Addresses, address) {
			t.Errorf("on %s the guest has the addresses %v", to.Name, planned.Addresses)
		}
	}
	if notes := s.a.Virsh("secret-list") + s.b.Virsh("secret-list"); notes != "" {
		t.Errorf("a VM that is back home has left %s", notes)
	}
}

func TestStoppedVMArrivesWholeAndStaysThere(t *testing.T) {
	s := newSite(t, 2)
	file := func(host string) string {
		return `vms:
  db:
    host: ` + host + `
    state: stopped
    firmware: uefi
    autostart: true
    memory: 64
    disks: [{name: root, image: ballast.raw}]
    nics: [{address: 192.168.177.40}]
    cloud_init: {user_data: "#cloud-config\n"}
  raw: {host: a, state: stopped, disks: [{name: root, pool: zfs-vms, image: ballast.raw}]}
`
	}
	s.apply(file("a"))
	top := func(h *harness.Hypervisor, domain string) string {
		return strings.Fields(h.Virsh("domblklist", domain))[1]
	}
	write := func(h *harness.Hypervisor, pattern string) {
		harness.Output(t, h.Command("qemu-io", "-c", "write -P "+pattern+" 1M 64k", top(h, "db")))
	}
	digest := func(h *harness.Hypervisor, domain string) string {
		return harness.Output(t, h.Command("sh", "-c", `qemu-img convert -O raw "$1" "$2" && md5sum <"$2"`, "-", top(h, domain), filepath.Join(h.Dir, "flat")))
	}
	const variables = "lib/qemu/nvram/db_VARS.fd"
	harness.WriteFile(t, filepath.Join(s.a.Dir, variables), strings.Repeat("boot entries", 1000), 0o600)
	write(s.a, "1")
	snapshotted := digest(s.a, "db")
	s.user.Run("snapshot", "create", "db", "first").Expect(0)
	write(s.a, "2")
	identity := func(h *harness.Hypervisor) string {
		reserved := regexp.MustCompile(`<host mac[^>]*>`).FindString(h.Virsh("net-dumpxml", "default"))
		return fmt.Sprint(h.Virsh("domuuid", "db"), h.Virsh("domiflist", "db"), h.Virsh("list", "--all", "--autostart", "--name"), reserved, digest(h, "db"), digest(h, "raw"))
	}
	before := identity(s.a)
	harness.Check(t, os.Rename(s.user.Path("ballast.raw"), s.user.Path("away.raw")))

	s.user.Run("move", "db", "--to", "b").Expect(0, "`host: b`")
	s.user.Run("move", "raw", "--to", "b").Expect(0)
	s.expectOn(s.b, "db", "shut off")
	s.expectBare(s.a)
	if after := identity(s.b); after != before {
		t.Fatalf("the VM was\n%s\nand is\n%s", before, after)
	}
	if content, _ := os.ReadFile(filepath.Join(s.b.Dir, variables)); len(content) != 12000 {
		t.Fatalf("the UEFI variables have %d bytes", len(content))
	}
	harness.Check(t, os.Rename(s.user.Path("away.raw"), s.user.Path("ballast.raw")))
	s.user.Run("move", "db", "--to", "b").Expect(0)

	t.Log("the file still pins the old host")
	s.apply(file("a")).Expect(0, "stays there")
	s.user.Run("apply", "--prune", "--allow-data-loss").Expect(0)
	s.expectOn(s.b, "db", "shut off")
	s.user.Run("snapshot", "revert", "db", "first", "--allow-data-loss").Expect(0)
	if digest(s.b, "db") != snapshotted {
		t.Fatal("the snapshot has not arrived as it was")
	}

	t.Log("its new host is down, or not in the file")
	s.b.KillDaemon()
	s.user.Run("apply").Expect(1, "may be on b")
	s.b.StartDaemon()
	s.user.Write("alone.yaml", "fleet: shop\nhosts:\n"+s.a.Entry(s.a.URI, "")+file("a"))
	s.user.Run("apply", "-f", "alone.yaml").Expect(2, "was moved from this host to b")
	s.user.Write("renamed.yaml", "fleet: shop\nhosts:\n"+strings.Replace(s.a.Entry(s.a.URI, ""), "a:", "old:", 1)+s.b.Entry(s.b.URI, "")+
		strings.ReplaceAll(file("a"), "host: a", "host: old"))
	s.user.Run("apply", "-f", "renamed.yaml").Expect(0, "stays there")
	s.expectBare(s.a)

	t.Log("once the file has agreed, an edit of host means a new VM")
	s.apply(file("b"))
	s.declare(file("a"))
	s.user.Run("plan").Expect(0, "+ create", "holdfast move db --to a")
	s.declare(file("b"))
	s.user.Run("destroy", "--yes").Expect(0)
	s.expectBare(s.b)
	if notes := s.a.Virsh("secret-list"); notes != "" {
		t.Errorf("a has %s", notes)
	}
}

func TestRunningVMMovesWithItsSnapshotsLiveAndOffline(t *testing.T) {
	s := newSite(t, 2)
	s.apply("vms:\n  web: {host: a, cloud_init: {user_data: \"#cloud-config\\n\"}, " + ledgerVM + "}\n")
	s.a.AwaitWrite("web")
	s.user.Run("snapshot", "create", "web", "early").Expect(0)
	s.a.AwaitWrite("web")
	s.user.Run("move", "web", "--to", "b").Expect(0)
	s.expectLedger(s.b, "web", 1)
	s.expectBare(s.a)

	if moved := s.user.Run("move", "web", "--to", "a", "--offline", "--json").Expect(0).Resource("web"); !moved.Restart {
		t.Errorf("the result is %+v", moved)
	}
	s.expectOn(s.a, "web", "running")
	s.expectLedger(s.a, "web", 2)
	s.expectBare(s.b)
	s.user.Run("snapshot", "delete", "web", "early").Expect(0)
	s.expectLedger(s.a, "web", 2)
	s.user.Run("plan", "--exit-code").Expect(0)
}

func TestMoveThatIsGivenUpLeavesTheGuestRunning(t *testing.T) {
	s := newSite(t, 2)
	s.apply(`vms:
  web: {host: a, memory: 32, wait: none, autostart: true, disks: [{name: root, image: ledger.raw, size: 8}, {name: data, image: ballast.raw, clone: copy}]}
`)
	s.a.AwaitWrite("web")
	s.a.Virsh("migrate-setspeed", "web", "1")
	unmoved := func(boots int) {
		t.Helper()
		s.expectOn(s.a, "web", "running")
		s.expectLedger(s.a, "web", boots)
		s.expectBare(s.b)
		if s.a.Virsh("list", "--autostart", "--name") != "web" {
			t.Fatal("the VM has lost its autostart")
		}
	}

	moving := s.user.Start("move", "web", "--to", "b")
	moving.AwaitOutput("sending its memory and disks to b")
	moving.Signal(syscall.SIGINT)
	moving.Wait().Expect(130, "undone")
	unmoved(1)

	s.user.Run("move", "web", "--to", "b", "--timeout", "1s").Expect(1, "had not changed hosts after 1s", "--offline")
	unmoved(1)

	t.Log("the destination cannot start what was copied")
	s.proxies["b"].FailOnce("DomainCreate")
	s.user.Run("move", "web", "--to", "b", "--offline").Expect(1, "is back on a", "the host refuses")
	unmoved(2)
}

func TestRefusalsNameTheirCauseAndChangeNothing(t *testing.T) {
	s := newSite(t, 2)
	s.a.Virsh("vol-create-as", "default", "theirs.img", "1M")
	harness.Output(t, s.a.Command("ip", "link", "add", "only-a", "type", "bridge"))
	s.apply(`networks:
  back: {host: a, mode: isolated, subnet: 198.51.100.0/24}
pools:
  fast: {host: a, path: /var/lib/libvirt/fast}
vms:
  web: {host: a, ` + ledgerVM + `}
  wired: {host: a, state: stopped, nics: [{network: back}, {bridge: only-a}], disks: [{name: root, pool: fast, size: 1}]}
  lent: {host: a, state: stopped, disks: [{name: data, volume: theirs.img}]}
  tied: {host: a, state: stopped, xml_devices: ["<filesystem><source dir='/tmp'/><target dir='media'/></filesystem>"]}
  taken: {host: a, state: stopped}
  fixed: {host: a, state: stopped, nics: [{address: 192.168.177.40}]}
`)
	s.b.Virsh("net-update", "default", "add", "ip-dhcp-host", "<host mac='52:54:00:00:00:01' ip='192.168.177.40'/>", "--live", "--config")
	s.b.Virsh("define", s.user.Write("taken.xml", "<domain type='qemu'><name>taken</name><memory>16384</memory><os><type>hvm</type></os></domain>"))
	s.forgetCalls()
	for name, causes := range map[string][]string{
		"wired": {"b has no active network back", "b has no active pool fast", "b has no bridge only-a"},
		"lent":  {"default/theirs.img", "not holdfast's to copy"},
		"tied":  {"the share media ties tied to its host"},
		"taken": {"b has a domain taken already"},
		"fixed": {"already reserves 192.168.177.40"},
		"wbe":   {`declares no VM "wbe"`},
	} {
		s.user.Run("move", name, "--to", "b").Expect(2, causes...)
	}
	s.user.Run("move", "web", "--to", "c").Expect(2, `there is no host "c"`)

	s.proxies["b"].Before(func(call harness.Packet) harness.Verdict {
		if call.Proc == "ConnectGetDomainCapabilities" {
			return harness.Fail(8, "invalid argument: the machine is not supported by emulator")
		}
		return harness.Pass
	})
	s.user.Run("move", "web", "--to", "b").Expect(2, "b cannot run the qemu machine pc-q35")
	s.proxies["b"].Before(func(call harness.Packet) harness.Verdict {
		if call.Proc == "ConnectCompareHypervisorCPU" {
			return harness.Fail(91, "the CPU is incompatible with host CPU: Host CPU does not provide required features: avx2")
		}
		return harness.Pass
	})
	s.user.Run("move", "web", "--to", "b").Expect(2, "the processor of b does not fit web", "avx2", "cpu_model")
	s.proxies["b"].Before(nil)

	harness.Output(t, s.a.Command("ip", "route", "add", "unreachable", s.b.Address))
	s.user.Run("move", "web", "--to", "b").Expect(2, "does not get through to b at 192.0.2.2", "No route to host", "migration_address")
	s.expectNoWrites()
	s.expectLedger(s.a, "web", 1)
	if domains := slices.Concat(s.a.Domains(), s.b.Domains()); len(domains) != 7 {
		t.Errorf("the hosts have %v", domains)
	}
}
