package vms

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

// some returns all the cases in a long run, and otherwise one.
func some[T any](t *testing.T, cases ...T) []T {
	if harness.Long() {
		return cases
	}
	return []T{cases[chance(t.Name()).IntN(len(cases))]}
}

func onlyLong(t *testing.T) {
	t.Helper()
	if !harness.Long() {
		t.Skip("set HOLDFAST_LONG=1 to run it")
	}
}

// smallDisk is a file system that can be filled. Make it before the lab, which then sees it too.
type smallDisk string

func newSmallDisk(t *testing.T) smallDisk {
	t.Helper()
	dir := harness.Dir(t)
	harness.Check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=96m,mode=755"))
	t.Cleanup(func() { harness.Check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return smallDisk(dir)
}

func (d smallDisk) path(name string) string { return filepath.Join(string(d), name) }

// fill leaves only so many bytes free, until it is undone.
func (d smallDisk) fill(t *testing.T, free int) (undo func()) {
	t.Helper()
	filler, err := os.Create(d.path("filler"))
	harness.Check(t, err)
	defer filler.Close()
	size := 0
	for block := make([]byte, mib); err == nil; {
		var n int
		n, err = filler.Write(block)
		size += n
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	harness.Check(t, filler.Truncate(int64(size-free)))
	undo = func() { _ = os.Remove(filler.Name()) }
	t.Cleanup(undo)
	return undo
}

func TestFullPool(t *testing.T) {
	t.Parallel()
	small := newSmallDisk(t)
	s := newSite(t)
	virsh(t, s.lab, "pool-define-as small dir --target "+small.path("pool"), "pool-start small --build")
	s.pools = append(s.pools, "small")
	inSmall := func(m *machine) { m.disks[0].pool = "small" }
	machines := map[string]*machine{"overlay": full.with(inSmall), "raw": rawCopy.with(inSmall)}
	for _, kind := range some(t, "overlay", "raw") {
		// The last leaves out one block, whose loss libvirt does not report.
		for _, free := range some(t, 0, 128<<10, mib, 2*mib, imageData-4096) {
			t.Run(fmt.Sprintf("%s/%d-bytes-free", kind, free), func(t *testing.T) {
				tally.count(t, "full-pool", func() ending {
					r := s.begin(t, nil, machines[kind])
					makeRoom := small.fill(t, free)
					outcome := r.start(r.user, r.after).Wait().Expect(1)
					r.awaitIdle(r.user)
					makeRoom()
					return r.judge(outcome, mayUndo)
				})
			})
		}
	}
}

func TestFullCacheDisk(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	small := newSmallDisk(t)
	s := newSite(t)
	s.user.Setenv("HOLDFAST_CACHE", small.path("cache"))
	// A packed image is unpacked into the cache.
	image := s.user.Path("guest.qcow2")
	harness.Output(t, exec.Command("gzip", image))
	harness.Check(t, os.Rename(image+".gz", image))
	for _, free := range []int{0, mib, 2 * mib} {
		t.Run(fmt.Sprintf("%d-bytes-free", free), func(t *testing.T) {
			tally.count(t, "full-cache", func() ending {
				r := s.begin(t, nil, full)
				harness.Check(t, os.RemoveAll(small.path("cache")))
				makeRoom := small.fill(t, free)
				outcome := r.start(r.user, r.after).Wait()
				outcome.Expect(max(1, outcome.Code), "is full")
				if partial, _ := filepath.Glob(small.path("cache/*/*.partial")); len(partial) > 0 {
					t.Errorf("left in the cache: %q", partial)
				}
				makeRoom()
				return r.judge(outcome, mayUndo)
			})
		})
	}
}

func TestFullStateDisk(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	small := newSmallDisk(t)
	s := newSite(t)
	s.user.State = small.path("state")
	for round := range 2 {
		for _, sc := range cycles[0] {
			points := sc.points(t, s)
			at := points[(chance(t.Name()+sc.name).IntN(len(points))+round*len(points)/2)%len(points)]
			t.Run(sc.name+"/"+at.String(), func(t *testing.T) {
				tally.count(t, "full-state", func() ending {
					// The database's log is reused once it has grown, so only a new engine's needs room at once.
					r := s.begin(t, sc.before, sc.after)
					r.user.Run("engine", "stop").Expect(0)
					struck := r.strikeAt(sc, at, afterEffect)
					makeRoom := small.fill(t, 0)
					struck.release(harness.Pass)
					outcome := struck.command.Wait()
					if outcome.Code != 0 {
						outcome.Expect(1, "is full")
					}
					makeRoom()
					return r.judge(outcome, mayVanish)
				})
			})
		}
	}
}

func TestImageChangesDuringUpload(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	image, other := s.user.Path("guest.qcow2"), s.user.Path("other.qcow2")
	changes := map[string]func() error{
		"overwritten": func() error {
			return exec.Command("dd", "if="+other, "of="+image, "conv=notrunc", "bs=1M").Run()
		},
		"truncated": func() error { return os.Truncate(image, mib) },
		"replaced":  func() error { return os.Rename(other, image) },
		"deleted":   func() error { return os.Remove(image) },
	}
	for _, sc := range some(t, scenario{name: "overlay", after: full}, scenario{name: "raw", after: rawCopy}) {
		for _, how := range some(t, "overwritten", "truncated", "replaced", "deleted") {
			t.Run(sc.name+"/"+how, func(t *testing.T) {
				tally.count(t, "image-changes", func() ending {
					sc.after = sc.after.with(func(m *machine) { m.userData = "" })
					writeQCOW2(t, other, guestImage(1))
					struck := s.begin(t, nil, sc.after).strikeAt(sc, point{step: uploadData, nth: 1}, beforeEffect)
					harness.Check(t, changes[how]())
					struck.release(harness.Pass)
					struck.command.Wait()
					// The disk must be the image that was planned with, or not be at all.
					writeQCOW2(t, image, s.image)
					return struck.conclude(mayUndo)
				})
			})
		}
	}
}

// An attempt's data stalls on its way, and arrives once a later attempt has
// finished the VM and the guest has written to the disk.
func TestAbandonedAttemptStillWrites(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	for _, sc := range []scenario{{name: "overlay", after: full}, {name: "raw", after: rawCopy}, {name: "zfs", after: onBlockPool}} {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			sc.after = sc.after.with(func(m *machine) { m.userData = "" })
			for _, how := range []string{"engine-killed", "timed-out"} {
				t.Run(how, func(t *testing.T) {
					tally.count(t, "stale-writer", func() ending {
						r := s.begin(t, nil, sc.after)
						struck := r.strikeAt(sc, point{step: uploadData, nth: 1}, beforeEffect)
						if how == "engine-killed" {
							r.user.KillEngine()
						}
						outcome := struck.command.Wait().Expect(0)
						// The packet holds what the disk should, so it would do no visible harm unless it is spoilt.
						for i := range struck.packet.Body {
							struck.packet.Body[i] ^= 0xff
						}
						struck.release(harness.Pass)
						time.Sleep(2 * time.Second) // Nothing shows that a write to a deleted volume has ended.
						return r.judge(outcome, mustFinish)
					})
				})
			}
		})
	}
}

// One engine is held at a point while another, which knows nothing of it, creates the same fleet.
func TestTwoEnginesCreateOneFleet(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	s, sc := newSite(t), cycles[0][0]
	other := s.newUser(t, s.lab.URI)
	// The zero point stands for both starting together.
	for _, at := range slices.Concat(sc.points(t, s), []point{{}}) {
		name := at.String()
		if at == (point{}) {
			name = "together"
		}
		t.Run(name, func(t *testing.T) {
			tally.count(t, "two-engines", func() ending {
				r, rival := s.begin(t, nil, sc.after), other.In(t)
				var first, second *harness.Process
				if at == (point{}) {
					first, second = r.start(r.user, sc.after), r.start(rival, sc.after)
				} else {
					struck := r.strikeAt(sc, at, either[chance(t.Name()).IntN(2)])
					first, second = struck.command, r.start(rival, sc.after)
					select {
					case <-second.Done():
					case <-time.After(20 * time.Second): // It may be waiting for the first.
					}
					struck.release(harness.Pass)
				}
				outcome, rivals := first.Wait(), second.Wait()
				r.awaitIdle(rival)
				t.Logf("the first engine exited with %d, the second with %d", outcome.Code, rivals.Code)
				// Whichever reported success must not have been robbed of it.
				if rivals.Code == 0 {
					outcome.Code = 0
				}
				outcome.Stderr += "\nand the second engine's " + rivals.String()
				return r.judge(outcome, mayVanish)
			})
		})
	}
}
