package bench

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

// side is one way to do a piece of work. Its function does the work once, and returns what was measured.
type side struct {
	name    string
	measure func(round int) float64
}

// compare runs the sides in turn, and prints each one's median and range, and the first one's ratio to it.
func compare(b *testing.B, unit string, rounds int, sides ...side) {
	b.Helper()
	samples := make([][]float64, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (turn + round) % len(sides)
			samples[i] = append(samples[i], sides[i].measure(round))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, values := range samples {
		slices.Sort(values)
		median := values[rounds/2]
		b.ReportMetric(median, sides[i].name+"-"+unit)
		fmt.Printf("  %-16s median %7.3f %s of %d (%.3f to %.3f)  %s/this %.2f\n",
			sides[i].name, median, unit, rounds, values[0], values[rounds-1], sides[0].name, samples[0][rounds/2]/median)
	}
}

// seconds times the work. No side pays for what another left unwritten.
func seconds(work func()) float64 {
	syscall.Sync()
	started := time.Now()
	work()
	return time.Since(started).Seconds()
}
