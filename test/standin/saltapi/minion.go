package saltapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// rememberedJobs is minion_jid_queue_hwm: a minion drops a job whose id is among its last so many.
const rememberedJobs = 100

// Return is what a function gives back.
type Return struct {
	Value   any
	Retcode int
}

// Function is an execution function. Its context ends when the minion stops.
type Function func(context.Context, Call) Return

// Minion runs jobs. It has test.ping, test.arg and saltutil.find_job, and those
// that Define adds. On a Machine it also has cmd.run_all and disk.dump.
type Minion struct {
	id     string
	master *Master
	active sync.WaitGroup

	mu        sync.Mutex
	functions map[string]Function
	// life is nil while the minion is down.
	life    context.Context
	end     context.CancelFunc
	seen    []string
	running map[string]Call
	ran     []Call
}

// AddMinion starts a minion whose key is accepted. It needs no privilege.
func (m *Master) AddMinion(id string) *Minion {
	minion := &Minion{id: id, master: m, running: map[string]Call{}}
	minion.functions = map[string]Function{
		"test.ping": func(context.Context, Call) Return { return Return{Value: true} },
		"test.arg": func(_ context.Context, c Call) Return {
			return Return{Value: object{"args": c.Args, "kwargs": c.Kwargs}}
		},
		"saltutil.find_job": minion.findJob,
	}
	minion.Start()
	m.locked(func() { m.minions[id], m.keys[id] = minion, Keys{Accepted: "fingerprint of " + id} })
	m.t.Cleanup(minion.Stop)
	return minion
}

// Define adds or replaces a function.
func (n *Minion) Define(name string, function Function) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.functions[name] = function
}

// Start brings a stopped minion up. It remembers no job, and gets none that it missed.
func (n *Minion) Start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.life, n.end = context.WithCancel(context.Background())
	n.seen = nil
}

// Stop takes the minion down. Its jobs are killed, and leave no result.
func (n *Minion) Stop() {
	n.mu.Lock()
	n.life = nil
	n.end()
	n.mu.Unlock()
	n.active.Wait()
}

// Ran returns the jobs of the function that the minion really started.
func (n *Minion) Ran(function string) []Call {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.ran), func(c Call) bool { return c.Function != function })
}

func (n *Minion) has(jid string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.life != nil && slices.Contains(n.seen, jid)
}

func (n *Minion) receive(call Call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life == nil || slices.Contains(n.seen, call.JID) {
		return
	}
	n.seen = append(n.seen[max(len(n.seen)+1-rememberedJobs, 0):], call.JID)
	n.ran, n.running[call.JID] = append(n.ran, call), call
	life, function := n.life, n.functions[call.Function]
	n.active.Go(func() {
		result := n.run(life, function, call)
		n.mu.Lock()
		delete(n.running, call.JID)
		n.mu.Unlock()
		if life.Err() == nil {
			n.master.store(call.JID, n.id, result)
		}
	})
}

func (n *Minion) run(ctx context.Context, function Function, call Call) Return {
	if function == nil {
		return Return{Value: "'" + call.Function + "' is not available.", Retcode: 1}
	}
	n.mu.Lock()
	position := slices.IndexFunc(n.ran, func(c Call) bool { return c.JID == call.JID })
	other := slices.IndexFunc(n.ran[:position], func(c Call) bool { return isStateRun(n.running[c.JID]) })
	var rival Call
	if other >= 0 {
		rival = n.ran[other]
	}
	n.mu.Unlock()
	if isStateRun(call) && other >= 0 {
		text := fmt.Sprintf("The function %q is running as PID %d and was started at an earlier time with jid %s", rival.Function, os.Getpid(), rival.JID)
		return Return{Value: []string{text}, Retcode: 1}
	}
	return function(ctx, call)
}

func isStateRun(call Call) bool { return strings.HasPrefix(call.Function, "state.") }

func (n *Minion) findJob(_ context.Context, call Call) Return {
	n.mu.Lock()
	defer n.mu.Unlock()
	if job, running := n.running[call.text("jid")]; running {
		return Return{Value: object{"jid": job.JID, "fun": job.Function, "pid": os.Getpid()}}
	}
	return Return{Value: object{}}
}

// text returns a function's first argument, given by position or by name.
func (c Call) text(name string) (text string) {
	value := c.Kwargs[name]
	if len(c.Args) > 0 {
		value = c.Args[0]
	}
	_ = json.Unmarshal(value, &text) // what is not text is no argument
	return text
}

func (m *Machine) runAll(ctx context.Context, call Call) Return {
	argv := call.Argv()
	if argv == nil {
		argv = []string{"sh", "-c", call.text("cmd")}
	} else if string(call.Kwargs["python_shell"]) != "false" {
		return Return{Value: "ERROR: a list needs python_shell=False", Retcode: 1}
	}
	var stdout, stderr bytes.Buffer
	command := m.command(ctx, argv...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		return Return{Value: "ERROR: Unable to run command: " + err.Error(), Retcode: 1}
	}
	code := command.ProcessState.ExitCode()
	trim := func(b *bytes.Buffer) string { return strings.TrimRight(b.String(), " \n") }
	return Return{Retcode: code, Value: object{"pid": command.Process.Pid, "retcode": code, "stdout": trim(&stdout), "stderr": trim(&stderr)}}
}

func (m *Machine) diskDump(ctx context.Context, call Call) Return {
	out, err := m.command(ctx, "blockdev", "--getro", "--getss", "--getsize64", call.text("device")).Output()
	values := strings.Fields(string(out))
	if err != nil || len(values) != 3 {
		return Return{Value: false, Retcode: 1}
	}
	return Return{Value: object{"getro": values[0], "getss": values[1], "getsize64": values[2]}}
}
