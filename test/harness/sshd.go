package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// SSHD is a real OpenSSH server on loopback that lets root in with one key.
type SSHD struct {
	// Alias is its host name in the SSH config that Trust gives a user.
	// Its port, user and key are set only there.
	Alias string
	Port  int
	// Key is the client's private key, and KnownHosts holds the server's public one.
	Key, KnownHosts string

	*Process
}

// NewSSHD starts a server on the machine's loopback, for users outside labs. Settings
// are lines of sshd_config, such as "SetEnv PATH=…" or "AllowStreamLocalForwarding no".
// It sees no libvirt at the usual paths: name a lab's Socket in the URI.
func NewSSHD(t testing.TB, settings ...string) *SSHD {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	return startSSHD(t, listener, settings, func(config string) *exec.Cmd {
		return exec.Command("unshare", "-m", "--propagation", "slave", "sh", "-ec", "mount -t tmpfs -o mode=755 tmpfs /run; "+runSSHD, config)
	})
}

// NewSSHD starts a server inside the lab, for users inside it. There the lab is qemu:///system.
func (l *Lab) NewSSHD(settings ...string) *SSHD {
	l.t.Helper()
	return startSSHD(l.t, l.Listen(), settings, func(config string) *exec.Cmd {
		return l.Command("sh", "-ec", runSSHD, config)
	})
}

const runSSHD = `mkdir -p /run/sshd; exec /usr/sbin/sshd -D -e -f "$0"`

func startSSHD(t testing.TB, freePort net.Listener, settings []string, command func(config string) *exec.Cmd) *SSHD {
	t.Helper()
	dir := Dir(t)
	s := &SSHD{
		Port: freePort.Addr().(*net.TCPAddr).Port,
		Key:  filepath.Join(dir, "client"), KnownHosts: filepath.Join(dir, "known_hosts"),
	}
	s.Alias = fmt.Sprintf("lab%d", s.Port)
	NewKey(t, s.Key)
	WriteFile(t, s.KnownHosts, fmt.Sprintf("[127.0.0.1]:%d %s\n", s.Port, NewKey(t, filepath.Join(dir, "host"))), 0o644)
	config := filepath.Join(dir, "sshd_config")
	WriteFile(t, config, strings.Join(settings, "\n")+fmt.Sprintf(`
ListenAddress 127.0.0.1:%d
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/client.pub
PidFile none
StrictModes no
PermitRootLogin prohibit-password
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
SetEnv HOME=%[2]s
`, s.Port, dir), 0o644)
	Check(t, freePort.Close())
	s.Process = Start(t, command(config))
	s.AwaitOutput("Server listening")
	return s
}

// NewKey makes an SSH key pair at path and path.pub, and returns the public key.
func NewKey(t testing.TB, path string) string {
	t.Helper()
	Output(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", path))
	public, err := os.ReadFile(path + ".pub")
	Check(t, err)
	return strings.TrimSpace(string(public))
}

// Trust adds the server to the user's SSH config, under its Alias.
func (u *User) Trust(s *SSHD) {
	u.t.Helper()
	u.AddSSHConfig(fmt.Sprintf("Host %s\n HostName 127.0.0.1\n Port %d\n User root\n IdentityFile %s\n IdentitiesOnly yes\n UserKnownHostsFile %s\n",
		s.Alias, s.Port, s.Key, s.KnownHosts))
}

// AddSSHConfig appends to the user's SSH config. ssh ignores HOME, so the user
// gets a wrapper on their PATH that names the file.
func (u *User) AddSSHConfig(text string) {
	u.t.Helper()
	earlier, err := os.ReadFile(u.Path(".ssh/config"))
	config := u.Write(".ssh/config", string(earlier)+text+"\n")
	if err != nil {
		WriteFile(u.t, u.Path("bin/ssh"), fmt.Sprintf("#!/bin/sh\nexec /usr/bin/ssh -F %s \"$@\"\n", config), 0o755)
	}
}
