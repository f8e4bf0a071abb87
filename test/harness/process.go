package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/fleet"
)

// Under nohup every child would ignore SIGHUP, as no user's command does. A caught signal is not inherited.
func init() {
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
}

// Process is a command running in the background.
type Process struct {
	t              testing.TB
	label          string
	command        *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

// Start runs any command in the background, until the test ends at the latest.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	return start(t, command.String(), command)
}

func start(t testing.TB, label string, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, label: label, command: command, done: make(chan struct{})}
	command.Stdout, command.Stderr = &p.stdout, &p.stderr
	command.WaitDelay = 5 * time.Second
	Check(t, command.Start())
	go func() {
		_ = command.Wait() // The exit code is read from ProcessState.
		close(p.done)
	}()
	t.Cleanup(func() {
		_ = command.Process.Kill()
		<-p.done
	})
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal; os.Interrupt is Ctrl-C.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	Check(p.t, p.command.Process.Signal(signal))
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Output is what the process has printed so far: stdout, then stderr.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Await waits for a condition that must hold before the process ends.
func (p *Process) Await(what string, condition func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		select {
		case <-p.done:
			if !condition() {
				p.t.Fatalf("ended before %s: %s", what, p.Wait())
			}
			return true
		default:
			return condition()
		}
	})
}

// AwaitOutput waits until the process has printed the text.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	p.Await(fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.Output(), text) })
}

// Wait waits for the process to end.
func (p *Process) Wait() Outcome {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("%s does not end:\n%s", p.label, p.Output())
	}
	return Outcome{
		Code: p.command.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String(),
		t: p.t, label: p.label,
	}
}

// Outcome is how a command ended. Code is -1 if a signal ended it.
type Outcome struct {
	Code           int
	Stdout, Stderr string

	t     testing.TB
	label string
}

func (o Outcome) String() string {
	return fmt.Sprintf("%s: exit %d\nstdout:\n%s\nstderr:\n%s", o.label, o.Code, o.Stdout, o.Stderr)
}

// Expect ends the test unless the command exited with the code and printed
// each of the texts, on either stream.
func (o Outcome) Expect(code int, texts ...string) Outcome {
	o.t.Helper()
	if o.Code != code {
		o.t.Fatalf("want exit %d from %s", code, o)
	}
	for _, text := range texts {
		if !strings.Contains(o.Stdout, text) && !strings.Contains(o.Stderr, text) {
			o.t.Fatalf("want %q from %s", text, o)
		}
	}
	return o
}

// Decode reads stdout, which must be one JSON value.
func (o Outcome) Decode(into any) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.Stdout), into); err != nil {
		o.t.Fatalf("%v in %s", err, o)
	}
}

// Report reads the --json output of plan, apply or destroy.
func (o Outcome) Report() fleet.Report {
	o.t.Helper()
	var report fleet.Report
	o.Decode(&report)
	return report
}

// Resource returns the report's entry of that name.
func (o Outcome) Resource(name string) fleet.Result {
	o.t.Helper()
	for _, result := range o.Report().Resources {
		if result.Name == name {
			return result
		}
	}
	o.t.Fatalf("no resource %q in %s", name, o)
	return fleet.Result{}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func readPID(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 1 {
		return 0, fmt.Errorf("%s holds no process id: %q", path, text)
	}
	return pid, nil
}

// kill ends a process that is not our child, and waits until all its threads have let go of its files.
func kill(t testing.TB, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return
	}
	Eventually(t, fmt.Sprintf("process %d to end", pid), func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || bytes.Contains(status, []byte("State:\tZ")) && bytes.Contains(status, []byte("Threads:\t1\n"))
	})
}
