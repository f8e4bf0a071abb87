package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/fault"
)

// ErrNotRunning is returned by calls that do not start an engine.
var ErrNotRunning = errors.New("the engine is not running")

// errCutOff is an engine that went away without a word.
var errCutOff = errors.New("the engine ended unexpectedly")

// Verb is what a command asks of the engine.
type Verb string

// The verbs. Binaries of different versions speak them to each other, so
// these and the types below only ever grow.
const (
	// Attach hands over hosts, and keeps the engine up while the connection is open.
	Attach Verb = "attach"
	// Describe asks for the Status.
	Describe Verb = "describe"
	// Halt stops the engine. Unfinished work resumes with the next one.
	Halt Verb = "halt"
)

// Request is the one message that a command sends on the socket.
type Request struct {
	Verb  Verb  `json:"verb"`
	Build Build `json:"build"`
	// Replace asks an idle engine of an older build to make way.
	Replace  bool                  `json:"replace,omitempty"`
	Hosts    map[string]fleet.Host `json:"hosts,omitempty"`
	Environ  []string              `json:"environ,omitempty"`
	CacheDir string                `json:"cache_dir,omitempty"`
	// Idle, when set, is how long the engine stays up with nothing to do.
	Idle time.Duration `json:"idle,omitempty"`
}

// Reply answers a Request. An attached command gets a second one, with Error
// set, when the engine stops on purpose.
type Reply struct {
	Error string      `json:"error,omitempty"`
	Class fault.Class `json:"class,omitempty"`
	// Leaving is set by an engine on its way out. The command may start another.
	Leaving bool           `json:"leaving,omitempty"`
	Status  Status         `json:"status"`
	Targets []fleet.Target `json:"targets,omitempty"`
}

// Status describes a running engine.
type Status struct {
	PID     int           `json:"pid"`
	Address string        `json:"address"`
	Build   Build         `json:"build"`
	Started time.Time     `json:"started"`
	Idle    time.Duration `json:"idle"`
	// The rest is filled in for Describe and Halt only.
	Commands  int            `json:"commands"`
	Workflows int            `json:"workflows"`
	Hosts     []fleet.Target `json:"hosts,omitempty"`
	// Goroutines and Descriptors show a leak.
	Goroutines  int `json:"goroutines"`
	Descriptors int `json:"descriptors"`
}

// Build tells binaries apart, and orders them.
type Build struct {
	Version   string    `json:"version"`
	Committed time.Time `json:"committed,omitzero"`
	Written   time.Time `json:"written,omitzero"`
}

// ThisBuild describes the running binary.
var ThisBuild = sync.OnceValue(func() (build Build) {
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.time" {
				build.Committed, _ = time.Parse(time.RFC3339, setting.Value)
			}
		}
	}
	if program, err := os.Executable(); err == nil {
		if info, err := os.Stat(program); err == nil {
			build.Written = info.ModTime()
		}
	}
	return build
})

// NewerThan goes by the commits' dates and, failing that, by the files'.
func (b Build) NewerThan(other Build) bool {
	if b.Committed.IsZero() || other.Committed.IsZero() || b.Committed.Equal(other.Committed) {
		return b.Written.After(other.Written)
	}
	return b.Committed.After(other.Committed)
}

// answerTimeout covers a start on a slow machine, with an upgrade of the database.
const answerTimeout = 2 * time.Minute

// conversation is a connection on which the engine has replied.
type conversation struct {
	net.Conn
	replies *json.Decoder
	reply   Reply
}

func (d Dir) ask(ctx context.Context, request Request) (*conversation, error) {
	conn, err := d.dial(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout,
		fmt.Errorf("the engine does not answer. Its process id is in %s and its log in %s", d.Path(PIDFile), d.Path(LogFile)))
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request.Build = ThisBuild()
	c := &conversation{Conn: conn, replies: json.NewDecoder(conn)}
	switch {
	case json.NewEncoder(conn).Encode(request) != nil, c.replies.Decode(&c.reply) != nil:
		if err = context.Cause(ctx); err == nil {
			err = errCutOff
		}
	case c.reply.Leaving:
		err = ErrNotRunning
	case c.reply.Error != "":
		err = c.reply.Class.Errorf("%s", c.reply.Error)
	default:
		return c, nil
	}
	_ = conn.Close()
	return nil, err
}
