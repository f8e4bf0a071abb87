// Package harness runs the real holdfast binary for end-to-end tests, and gives
// it real things to work on: a private libvirtd ([Lab]), an sshd ([SSHD]) and a
// proxy that breaks libvirt's calls ([Proxy]). A [User] needs none of them.
//
// Everything that the harness starts ends with its test. A missing program or
// privilege fails the test; `make test` supplies them.
package harness

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because a slow machine is no failure.
const Patience = 10 * time.Minute

// Checkout returns the path of something in the repository.
func Checkout(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Long reports whether HOLDFAST_LONG asks for the runs that are too long for CI.
func Long() bool { return os.Getenv("HOLDFAST_LONG") != "" }

// Dir makes a scratch directory that is short enough for sockets and that
// other users, such as QEMU's, can enter.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "hf")
	Check(t, err)
	Check(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("HOLDFAST_KEEP") != "" {
			t.Logf("kept %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Logf("removing the scratch directory: %v", err)
		}
	})
	return dir
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until the condition holds. What completes "waiting for".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 20 * time.Millisecond; !condition(); pause = min(2*pause, 500*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Output runs a command that must succeed, and returns its trimmed stdout.
func Output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	out, err := output(command)
	Check(t, err)
	return out
}

func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// WriteFile writes a file, and the directories above it.
func WriteFile(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(content), mode))
}

// logTail adds the end of a log, if there is one, to a failed test's output.
func logTail(t testing.TB, path string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if !t.Failed() || err != nil || len(text) == 0 {
		return
	}
	t.Logf("end of %s:\n%s", path, text[max(0, len(text)-800):])
}

// ExpectNowhere fails if any file under the directories holds the text, plainly or in base64.
func ExpectNowhere(t testing.TB, text string, dirs ...string) {
	t.Helper()
	forms := []string{text}
	for shift := range 3 {
		// The first and last characters depend on the neighbouring bytes.
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), text...))
		forms = append(forms, encoded[4:len(encoded)-2])
	}
	searched := 0
	for _, dir := range dirs {
		Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return nil
			}
			content, _ := os.ReadFile(path) // it may be gone by now
			if searched++; slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(content, []byte(form)) }) {
				t.Errorf("%s holds %q", path, text)
			}
			return nil
		}))
	}
	if searched == 0 {
		t.Errorf("there is no file under %q", dirs)
	}
}
