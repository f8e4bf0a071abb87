package vms

import (
	"slices"
	"sync"
	"testing"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// rehearsals remembers the points of each scenario, by its name.
var rehearsals struct {
	sync.Mutex
	points map[string][]point
}

func (sc scenario) points(t *testing.T, s *site) []point {
	t.Helper()
	rehearsals.Lock()
	defer rehearsals.Unlock()
	if rehearsals.points == nil {
		rehearsals.points = map[string][]point{}
	}
	if _, known := rehearsals.points[sc.name]; !known {
		rehearsals.points[sc.name] = sc.rehearse(t, s)
	}
	return rehearsals.points[sc.name]
}

// target is one run of a fault.
type target struct {
	scenario
	at point
}

// targets takes the scenarios of a cycle in turn, so that one run prepares the next.
func targets(t *testing.T, s *site, cycle []scenario) (all []target) {
	t.Helper()
	for round, more := 0, true; more; round++ {
		more = false
		for _, sc := range cycle {
			if points := sc.points(t, s); round < len(points) {
				all, more = append(all, target{sc, points[round]}), true
			}
		}
	}
	return all
}

func (f fault) run(t *testing.T, s *site, aim target) {
	t.Run(aim.name+"/"+aim.at.String(), func(t *testing.T) {
		tally.count(t, f.name, func() ending {
			luck := chance(t.Name())
			struck := s.begin(t, aim.before, aim.after).strikeAt(aim.scenario, aim.at, f.sides[luck.IntN(len(f.sides))])
			f.inject(struck, luck)
			return struck.conclude(aim.allowance(f.allowed))
		})
	})
}

// Runs are named FAULT/SCENARIO/POINT.
func TestFaultAtEveryStep(t *testing.T) {
	t.Parallel()
	if !harness.Long() {
		runSlice(t)
		return
	}
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			s, offset := newSite(t), chance(t.Name()).IntN(f.oneIn)
			for _, cycle := range cycles {
				for _, aim := range targets(t, s, cycle) {
					if (slices.Index(aim.points(t, s), aim.at)+offset)%f.oneIn == 0 {
						f.run(t, s, aim)
					}
				}
			}
		})
	}
}

// runSlice injects each fault once, walking through the cycles' scenarios.
func runSlice(t *testing.T) {
	s, walk := newSite(t), slices.Concat(cycles[0], cycles[2])
	for _, sc := range walk {
		sc.points(t, s)
	}
	for i, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			sc := walk[i%len(walk)]
			points := sc.points(t, s)
			f.run(t, s, target{sc, points[chance(t.Name()).IntN(len(points))]})
		})
	}
}
