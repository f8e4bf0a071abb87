package starter

import (
	"errors"
	"fmt"
)

// How a run can end, or fail to begin. Test for them with [errors.Is]; the
// error's own text names the cause.
var (
	// ErrRefused is bad input or a refused plan. Nothing was changed.
	ErrRefused = errors.New("refused")
	// ErrFailed is work that failed. The result says what was undone and what remains.
	ErrFailed = errors.New("failed")
	// ErrCancelled is work that was cancelled. The result says what was undone.
	ErrCancelled = errors.New("cancelled")
	// ErrNoWorker means that no worker took the run. It was withdrawn.
	ErrNoWorker = errors.New("no worker")
	// ErrNotFound is an id under which Temporal has no run of holdfast's.
	ErrNotFound = errors.New("no such run")
)

type runError struct {
	kind    error
	message string
}

func newError(kind error, format string, args ...any) error {
	return &runError{kind: kind, message: fmt.Sprintf(format, args...)}
}

func (e *runError) Error() string { return e.message }
func (e *runError) Unwrap() error { return e.kind }
