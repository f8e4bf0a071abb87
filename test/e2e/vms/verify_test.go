package vms

import (
	"sync/atomic"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

const oneCopy = "vms: {web: {state: stopped, disks: [{name: root, image: ./guest.qcow2, clone: copy}]}}"

// spoil alters the second large packet among the streams of one procedure, and counts those packets.
func spoil(proc harness.Proc, packets *atomic.Int32, alter func(body []byte) []byte) harness.Hook {
	return func(packet harness.Packet) harness.Verdict {
		if packet.Proc == proc && packet.Stream && len(packet.Body) >= 4096 && packets.Add(1) == 2 {
			return harness.Replace(alter(packet.Body))
		}
		return harness.Pass
	}
}

func flipOneBit(body []byte) []byte {
	body[len(body)/2] ^= 1
	return body
}

func TestGoodVolumeSurvivesABadReading(t *testing.T) {
	s := newSite(t)
	for name, alter := range map[string]func([]byte) []byte{
		"zeros for data": func(body []byte) []byte { return make([]byte, len(body)) },
		"an early end":   func([]byte) []byte { return nil },
	} {
		var packets atomic.Int32
		s.proxy.After(spoil("StorageVolDownload", &packets, alter))
		s.writes()
		s.apply(oneCopy)
		equal(t, name+" was injected", packets.Load() >= 2, true)
		equal(t, "uploads after "+name, s.uploads(), 1)
		s.expectImage("web", "root", "guest.qcow2")
		s.destroy()
	}
}

func TestOneWrongBitInAnUploadIsFoundAndUndone(t *testing.T) {
	s := newSite(t)
	s.proxy.Before(spoil("StorageVolUpload", new(atomic.Int32), flipOneBit))
	outcome := s.run(oneCopy, "apply").Expect(1, "does not hold what was sent")
	equal(t, "status", outcome.Resource("web").Status, "undone")
	s.expectEmpty()
}
