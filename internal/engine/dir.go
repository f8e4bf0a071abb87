// Package engine is how commands find, start and talk to the embedded engine:
// a background process that runs Temporal and the worker. The process itself
// is in the packages below this one.
package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/state"
)

// Namespace is the engine's only Temporal namespace.
const Namespace = "default"

// Dir is a state directory, which one engine at a time runs in.
type Dir string

// The files in a state directory.
const (
	LockFile     = "engine.lock"
	PIDFile      = "engine.pid"
	LogFile      = "engine.log"
	DatabaseFile = "engine.db"
	CertFile     = "engine.crt"
	CertKeyFile  = "engine.key"
	KeyFile      = "sealing.key"
	RoutesFile   = "routes.json"
	AddressFile  = "engine.address"
	socketFile   = "engine.sock"
	startLock    = "start.lock"
)

// DefaultDir is the state directory that the environment names.
func DefaultDir() (Dir, error) {
	dir, err := state.Dir()
	return Dir(dir), err
}

// Path names a file in the directory.
func (d Dir) Path(file string) string { return filepath.Join(string(d), file) }

// Explain says so when err comes from the directory's disk being full.
func (d Dir) Explain(err error) error {
	if fault.DiskFull(err) {
		return d.Full()
	}
	return err
}

// Full is the error of a directory whose disk has no room for the database to grow.
func (d Dir) Full() error {
	return fmt.Errorf("the disk that holds the state directory %s is full. Free some space and run the command again", d)
}

// Listen opens the socket that commands call. The caller holds LockFile.
func (d Dir) Listen(ctx context.Context) (net.Listener, error) {
	if err := os.Remove(d.Path(socketFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return atSocket(d, func(path string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
		if unix, ok := listener.(*net.UnixListener); ok {
			// By then the path may be another engine's.
			unix.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}

func (d Dir) dial(ctx context.Context) (net.Conn, error) {
	conn, err := atSocket(d, func(path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	})
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	return conn, err
}

// atSocket gives use a path to the socket that fits in a socket address.
func atSocket[T any](d Dir, use func(path string) (T, error)) (none T, _ error) {
	const longestAddress = 100
	if path := d.Path(socketFile); len(path) <= longestAddress {
		return use(path)
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile))
}
