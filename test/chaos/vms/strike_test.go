package vms

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// held is a packet that waits in the proxy.
type held struct {
	at      point
	packet  harness.Packet
	verdict chan harness.Verdict
}

func (h held) release(verdict harness.Verdict) { h.verdict <- verdict }

// hold hands a packet from the proxy's goroutine to the test's, and waits for the verdict.
func hold(t *testing.T, to chan<- held, at point, packet harness.Packet) harness.Verdict {
	waiting := held{at, packet, make(chan harness.Verdict, 1)}
	select {
	case to <- waiting:
	case <-t.Context().Done():
	}
	select {
	case verdict := <-waiting.verdict:
		return verdict
	case <-t.Context().Done():
		return harness.Cut
	}
}

// strike is a command that is held at a point.
type strike struct {
	*trial
	held
	command *harness.Process
	// later decides on the calls that follow.
	later atomic.Pointer[harness.Hook]
	// boots counts the times that the guest was started.
	boots atomic.Int32
}

// side is whether a held call has reached the daemon.
type side bool

const beforeEffect, afterEffect side = false, true

// strikeAt starts the scenario's command and holds it at a point. After the
// effect of an upload's data means that all of it has been written.
func (r *trial) strikeAt(sc scenario, at point, when side) *strike {
	r.t.Helper()
	s, arrivals, locator := &strike{trial: r}, make(chan held), sc.newLocator()
	var awaited atomic.Pointer[harness.Packet]
	r.proxy.Before(func(packet harness.Packet) harness.Verdict {
		here, _ := locator.locate(packet)
		switch later := s.later.Load(); {
		case sc.dooms(packet):
			return refusal
		case here == at && when == beforeEffect:
			return hold(r.t, arrivals, at, packet)
		case here == at:
			awaited.Store(&packet)
		case later != nil:
			return (*later)(packet)
		}
		return harness.Pass
	})
	r.proxy.After(func(reply harness.Packet) harness.Verdict {
		if strings.HasPrefix(string(reply.Proc), "DomainCreate") && !reply.Failed {
			s.boots.Add(1)
		}
		call := awaited.Load()
		if call != nil && sameCall(*call, reply) && call.Stream == reply.Stream && awaited.CompareAndSwap(call, nil) {
			return hold(r.t, arrivals, at, reply)
		}
		return harness.Pass
	})
	s.command = r.start(r.user, sc.after)
	select {
	case s.held = <-arrivals:
	case <-s.command.Done():
		r.t.Fatalf("the command never came to %s: %s", at, s.command.Wait())
	case <-time.After(harness.Patience):
		r.t.Fatalf("the command does not come to %s: %s", at, s.command.Output())
	}
	return s
}

func sameCall(a, b harness.Packet) bool { return a.Proc == b.Proc && bytes.Equal(a.Args, b.Args) }

func (s *strike) fromNowOn(hook harness.Hook) { s.later.Store(&hook) }

// conclude waits for the command and judges the run.
func (s *strike) conclude(allowed allowance) ending {
	s.t.Helper()
	outcome := s.command.Wait()
	if boots := s.boots.Load(); boots > 1 && outcome.Code == 0 {
		s.t.Errorf("the guest was started %d times", boots)
	}
	return s.judge(outcome, allowed)
}
