// Package caller runs programs in the environment of whoever asked for the
// work. The embedded engine outlives the shell that started it, so its own
// PATH, SSH agent and proxies may be stale.
package caller

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/holdfast-vm/holdfast/internal/fault"
)

// Env returns the current environment as KEY=VALUE lines, of which the last
// for a key counts. A nil Env is this process's own.
type Env func() []string

func (e Env) lines() []string {
	if e == nil {
		return os.Environ()
	}
	return e()
}

// Get returns the value of the first of the keys that has one.
func (e Env) Get(keys ...string) string {
	lines := e.lines()
	for _, key := range keys {
		for _, line := range slices.Backward(lines) {
			if value, found := strings.CutPrefix(line, key+"="); found {
				if value != "" {
					return value
				}
				break
			}
		}
	}
	return ""
}

// Command prepares a program from the caller's PATH.
func (e Env) Command(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(program) {
			command := exec.CommandContext(ctx, program, args...)
			command.Env = e.lines()
			command.WaitDelay = 2 * time.Second
			return command, nil
		}
	}
	return nil, fault.Invalid.Errorf("the program %s is not on the PATH", name)
}

// Proxy picks the caller's proxy for a request, as http.ProxyFromEnvironment would.
func (e Env) Proxy(request *http.Request) (*url.URL, error) {
	config := httpproxy.Config{
		HTTPProxy:  e.Get("HTTP_PROXY", "http_proxy"),
		HTTPSProxy: e.Get("HTTPS_PROXY", "https_proxy"),
		NoProxy:    e.Get("NO_PROXY", "no_proxy"),
	}
	return config.ProxyFunc()(request.URL)
}
