package vms

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

var seed = cmp.Or(os.Getenv("HOLDFAST_SEED"), "1")

// chance gives the same choices for the same seed and label.
func chance(label string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256([]byte(seed + "/" + label))))
}

func TestMain(m *testing.M) {
	code := m.Run()
	tally.print()
	os.Exit(code)
}

// ending is how the run that met a fault ended.
type ending int

const (
	finished ending = iota
	undone
	leftForNextRun
	violated
)

var tally = counts{endings: map[string][violated + 1]int{}}

type counts struct {
	mu      sync.Mutex
	endings map[string][violated + 1]int
	resumes []time.Duration
}

// count runs one fault run, and records how it ended.
func (c *counts) count(t *testing.T, fault string, run func() ending) {
	t.Helper()
	var end ending
	defer func() {
		if t.Skipped() {
			return
		}
		if t.Failed() {
			end = violated
			t.Logf("repeat with: HOLDFAST_LONG=1 HOLDFAST_SEED=%s test/run -v ./test/chaos/vms -run '%s$'", seed, t.Name())
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		row := c.endings[fault]
		row[end]++
		c.endings[fault] = row
	}()
	end = run()
}

func (c *counts) resumed(after time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumes = append(c.resumes, after.Round(10*time.Millisecond))
}

func (c *counts) print() {
	if len(c.endings) == 0 {
		return
	}
	line := func(name string, row [violated + 1]int) {
		fmt.Printf("| %s | %d | %d | %d | %d | %d |\n", name, row[finished]+row[undone]+row[leftForNextRun]+row[violated],
			row[finished], row[undone], row[leftForNextRun], row[violated])
	}
	fmt.Printf("\nSeed %s\n\n| Fault | Runs | Finished | Undone | Finished by the next run | Violations |\n|---|--:|--:|--:|--:|--:|\n", seed)
	var all [violated + 1]int
	for _, fault := range slices.Sorted(maps.Keys(c.endings)) {
		line("`"+fault+"`", c.endings[fault])
		for end, runs := range c.endings[fault] {
			all[end] += runs
		}
	}
	line("All", all)
	if n := len(c.resumes); n > 0 {
		slices.Sort(c.resumes)
		fmt.Printf("\nFrom the engine's death to its next call on libvirt, in %d runs: median %s, longest %s.\n", n, c.resumes[n/2], c.resumes[n-1])
	}
}
