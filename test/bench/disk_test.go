package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-vm/holdfast/test/harness"
)

func rawCopy(image string) string {
	return fmt.Sprintf("vms: {node: {state: stopped, disks: [{name: root, image: %q, format: raw}]}}", image)
}

func BenchmarkUploadAndVerify(b *testing.B) {
	const data = gib / 2
	s, image := newSite(b), rawImage(b, 2*gib, data)
	user := s.user()
	user.Run("engine", "start").Expect(0)
	upload := func(int) float64 {
		defer s.wipe(1)
		taken := apply(user, rawCopy(image))
		var disk syscall.Stat_t
		harness.Check(b, syscall.Stat(filepath.Join(s.Dir, "pool", s.Volumes("default")[0]), &disk))
		b.ReportMetric(float64(disk.Blocks*512)/data, "allocated/data")
		return taken
	}
	virsh := func(after func()) func(int) float64 {
		return func(int) float64 {
			defer s.wipe(0)
			s.Virsh("vol-create-as", "default", "plain", "2G", "--allocation", "0", "--format", "raw")
			return seconds(func() {
				s.Virsh("vol-upload", "--pool", "default", "--sparse", "plain", image)
				after()
			})
		}
	}
	readBack := user.Path("read-back")
	upload(0)
	compare(b, "s", 5,
		side{"holdfast", func(round int) float64 {
			// A new time makes it forget the image's digest.
			harness.Check(b, os.Chtimes(image, time.Now(), time.Now()))
			return upload(round)
		}},
		side{"digest-known", upload},
		side{"virsh", virsh(func() {})},
		side{"virsh-verified", virsh(func() {
			s.Virsh("vol-download", "--pool", "default", "--sparse", "plain", readBack)
			harness.Output(b, exec.Command("qemu-img", "compare", "-f", "raw", "-F", "raw", image, readBack))
			harness.Check(b, os.Remove(readBack))
		})})
}

func BenchmarkSeedTenVMs(b *testing.B) {
	s, image := newSite(b), harness.DebianImage(b)
	harness.Output(b, s.user().Command("guestfish", "-a", "/dev/null", "run")) // builds the appliance for both sides
	compare(b, "s", 1,
		side{"holdfast", func(int) float64 {
			defer s.wipe(10)
			user := s.user()
			defer user.KillEngine()
			return apply(user, fmt.Sprintf("vms: {node: {count: 10, state: stopped, disks: [{name: root, image: %q}], "+
				"seed: {files: [{path: /etc/motd, content: hello}], salt_minion: {master: salt.example.com}}}}", image))
		}},
		side{"virt-customize", func(int) float64 {
			user := s.user()
			return seconds(func() {
				for vm := range 10 {
					disk := user.Path(strconv.Itoa(vm))
					harness.Output(b, exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image, disk))
					harness.Output(b, user.Command("virt-customize", "--no-network", "--format", "qcow2", "-a", disk, "--write", "/etc/motd:hello"))
				}
			})
		}})
}

// It measures from the link's creation to the start of UploadImage.
func BenchmarkLateDeviceLink(b *testing.B) {
	s, image := newSite(b), rawImage(b, 16*mib, mib)
	user := s.user()
	lag := func(delay string) func(int) float64 {
		return func(round int) float64 {
			name := fmt.Sprintf("late%s-%d", delay, round)
			s.SetZvolDelay(delay)
			apply(user, fmt.Sprintf("vms: {%s: {state: stopped, disks: [{name: root, image: %q, pool: zfs-vms}]}}", name, image))
			linked, err := strconv.ParseFloat(harness.Output(b, s.Command("sh", "-c", "stat -c %.3Y /dev/zvol/rpool/vms/"+name+"_*")), 64)
			harness.Check(b, err)
			var upload int64
			for _, event := range user.Histories("vm/local/" + name)[0].Events {
				if event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == "UploadImage" {
					upload = event.GetEventId()
				}
				if started := event.GetActivityTaskStartedEventAttributes(); started != nil && started.GetScheduledEventId() == upload {
					return float64(event.GetEventTime().AsTime().UnixMilli())/1000 - linked
				}
			}
			b.Fatal("there was no upload")
			return 0
		}
	}
	compare(b, "s", 5, side{"2s-late", lag("2")}, side{"on-time", lag("0")})
}

func BenchmarkMemoryByImageSize(b *testing.B) {
	s := newSite(b)
	peak := func(size int64) func(int) float64 {
		image := rawImage(b, size, size/4)
		return func(int) float64 {
			defer s.wipe(1)
			user := s.user()
			defer user.KillEngine()
			apply(user, rawCopy(image))
			return peakMegabytes(b, user)
		}
	}
	compare(b, "MB", 3, side{"20GiB", peak(20 * gib)}, side{"2GiB", peak(2 * gib)})
}
