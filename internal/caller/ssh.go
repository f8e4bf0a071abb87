package caller

import (
	"context"
	"net/url"
	"os/exec"
	"strings"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

// SSH prepares the user's own ssh, in batch mode, to run a shell line on the
// URL's host. Options are further arguments for ssh itself.
func (e Env) SSH(ctx context.Context, remote *url.URL, line string, options ...string) (*exec.Cmd, error) {
	args := append([]string{
		"-T", "-e", "none", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15",
		"-o", "ServerAliveInterval=15", "-o", "RemoteCommand=none",
	}, options...)
	if user := remote.User.Username(); user != "" {
		args = append(args, "-l", user)
	}
	if port := remote.Port(); port != "" {
		args = append(args, "-p", port)
	}
	args = append(args, "--", remote.Hostname())
	if line != "" {
		args = append(args, line)
	}
	return e.Command(ctx, "ssh", args...)
}

// SSHFailure classes what ssh printed when it failed by itself (exit status 255).
func SSHFailure(host, stderr string) *fault.Error {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	last := strings.TrimSpace(lines[len(lines)-1])
	switch {
	case strings.Contains(stderr, "Host key verification failed"):
		return fault.Denied.Errorf("ssh does not trust the host key of %s", host).
			WithHint("Connect once with ssh yourself, and check the key.")
	case strings.Contains(stderr, "Permission denied"), strings.Contains(stderr, "Too many authentication failures"):
		return fault.Denied.Errorf("ssh to %s: %s", host, last).
			WithHint("holdfast cannot ask for a password: add your key to ssh-agent or to your SSH config.")
	case strings.Contains(stderr, "Name or service not known"), strings.Contains(stderr, "bad configuration option"),
		strings.Contains(stderr, "Bad owner or permissions"):
		return fault.Invalid.Errorf("ssh to %s: %s", host, last)
	default:
		return fault.Unreachable.Errorf("ssh to %s: %s", host, last)
	}
}
