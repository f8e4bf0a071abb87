package bench

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func BenchmarkTimePerVM(b *testing.B) {
	s, image := newSite(b), rawImage(b, 16*mib, mib)
	perVM := func(count int) func(int) float64 {
		return func(int) float64 {
			defer s.wipe(count)
			user := s.user()
			defer user.KillEngine()
			user.Run("engine", "start").Expect(0)
			taken := apply(user, "vms: {node: "+vms(count, image)+"}")
			b.ReportMetric(peakMegabytes(b, user), fmt.Sprintf("%d-VMs-MB", count))
			return taken / float64(count)
		}
	}
	compare(b, "s", 1, side{"500-VMs", perVM(500)}, side{"50-VMs", perVM(50)})
}

func BenchmarkThousandVMsOnFourHosts(b *testing.B) {
	sites, image := []site{newSite(b), newSite(b), newSite(b), newSite(b)}, rawImage(b, 16*mib, mib)
	var hosts, entries []string
	for i, s := range sites {
		hosts = append(hosts, fmt.Sprintf("kvm%d: {libvirt: %q}", i, s.URI))
		entries = append(entries, fmt.Sprintf("node%[1]d: {host: kvm%[1]d, %s", i, vms(250, image)[1:]))
	}
	user := sites[0].user()
	compare(b, "s", 1, side{"holdfast", func(int) float64 {
		return apply(user, fmt.Sprintf("hosts: {%s}\nvms: {%s}", strings.Join(hosts, ", "), strings.Join(entries, ", ")))
	}})
	b.ReportMetric(peakMegabytes(b, user), "MB")
	var mostEvents, largestHistory, largestEvent int
	for _, history := range user.Histories("") {
		size := 0
		for _, event := range history.Events {
			size, largestEvent = size+proto.Size(event), max(largestEvent, proto.Size(event))
		}
		mostEvents, largestHistory = max(mostEvents, len(history.Events)), max(largestHistory, size)
	}
	b.ReportMetric(float64(mostEvents), "most-events")
	b.ReportMetric(float64(largestHistory)/1e3, "largest-history-kB")
	b.ReportMetric(float64(largestEvent)/1e3, "largest-event-kB")
	for _, s := range sites {
		s.wipe(250)
	}
}
