package fleet

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Size{
		"2048": 2 * GiB, "2G": 2 * GiB, "2 GiB": 2 * GiB, "2gb": 2 * GiB, "2Gi": 2 * GiB, "1.5GiB": 1536 * MiB, "512b": 512, "0.1k": 103,
		"": 0, "0": 0, "-1G": 0, "2 G B": 0, "2,5G": 0, "1e3": 0, "2X": 0, "9999999T": 0,
	} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestSizeReadsBackFromItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := Size(rapid.Int64Range(1, 1<<20).Draw(t, "n")) << rapid.IntRange(0, 30).Draw(t, "shift")
		if got, err := ParseSize(size.String()); got != size {
			t.Fatalf("%d is %s, which reads as %d, %v", int64(size), size, got, err)
		}
	})
}

func FuzzParseSize(f *testing.F) {
	for _, text := range []string{"512", "1.5GiB", "2 gb", "0.0001b", "99999999999999999999T"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil {
			if again, _ := ParseSize(size.String()); size <= 0 || again != size {
				t.Errorf("%q reads as %d, and that as %d", text, size, again)
			}
		}
	})
}
