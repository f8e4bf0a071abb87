package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// Each side has a guest of its own, which goes back and forth.
func BenchmarkLiveMove(b *testing.B) {
	for _, data := range []int{2 * gib, 512 * mib} {
		for _, clone := range []string{"copy", "overlay"} {
			b.Run(fmt.Sprintf("%dMiB-%s", data/mib, clone), func(b *testing.B) { compareMoves(b, data, clone) })
		}
	}
}

func compareMoves(b *testing.B, data int, clone string) {
	hosts := harness.NewHypervisors(b, 2)
	newGuest := func(name string, variant byte) *harness.User {
		user := harness.NewUser(b)
		harness.Check(b, os.WriteFile(user.Path("image.raw"), harness.IdleGuest(variant, data, data), 0o600))
		user.Write("fleet.yaml", "fleet: "+name+"\nhosts:\n"+hosts[0].Entry(hosts[0].URI, "")+hosts[1].Entry(hosts[1].URI, "")+
			fmt.Sprintf("vms: {%s: {host: a, memory: 256, wait: none, disks: [{name: root, image: image.raw, size: %d, clone: %s}]}}", name, 2*data/mib, clone))
		user.Run("apply").Expect(0)
		return user
	}
	mover, scripter := newGuest("moved", 1), newGuest("migrated", 2)
	scripter.Run("engine", "stop").Expect(0)
	rounds := 5
	if data < gib {
		rounds = 15 // a short move's time varies more
	}
	compare(b, "s", rounds,
		side{"holdfast", func(round int) float64 {
			// An engine that has just seen a guest get through would spare itself that check.
			mover.Run("engine", "stop").Expect(0)
			mover.Run("list").Expect(0)
			return seconds(func() { mover.Run("move", "moved", "--to", hosts[1-round%2].Name).Expect(0) })
		}},
		side{"virsh", func(round int) float64 {
			from, to := hosts[round%2], hosts[1-round%2]
			script := scripter.Command(harness.Checkout("test/bench/testdata/migrate"), "migrated", from.URI, to.URI, to.Address)
			return seconds(func() { harness.Output(b, script) })
		}},
	)
}
