// Package fault lets a driver say what kind of failure an error is, without
// knowing who retries it.
package fault

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// Class is a kind of failure. It is the type of an activity's error in history.
type Class string

const (
	// NotReady is something that is on its way, such as a device link.
	NotReady Class = "NotReady"
	// Busy is a host that answers, but asks to be tried later.
	Busy Class = "Busy"
	// Unreachable is a host that does not answer. The call may have taken effect.
	Unreachable Class = "Unreachable"
	// Interrupted is an attempt that was cut off part way.
	Interrupted Class = "Interrupted"

	// Invalid is a request that can never work.
	Invalid Class = "Invalid"
	// Conflict is something on the host that stands in the way.
	Conflict Class = "Conflict"
	// Denied is a missing permission or a wrong credential.
	Denied Class = "Denied"
	// Failed is any other failure that trying again does not mend.
	Failed Class = "Failed"
)

// Error is an error with a class. Its message is shown to users as it is.
type Error struct {
	Class Class
	// Patience, when set, replaces the deadline of the class's retry policy.
	Patience time.Duration
	// Hint says what to do once retrying has been given up, as a sentence.
	Hint string
	err  error
}

// Errorf makes an error of this class. As in fmt.Errorf, %w wraps.
func (c Class) Errorf(format string, args ...any) *Error {
	return &Error{Class: c, err: fmt.Errorf(format, args...)}
}

// WithHint sets the hint.
func (e *Error) WithHint(hint string) *Error {
	e.Hint = hint
	return e
}

// WithPatience sets how long the failure is retried.
func (e *Error) WithPatience(patience time.Duration) *Error {
	e.Patience = patience
	return e
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Of returns the outermost classed error in err, or one of class Failed.
func Of(err error) *Error {
	if classed, ok := errors.AsType[*Error](err); ok {
		return classed
	}
	return &Error{Class: Failed, err: err}
}

// Is reports whether err is a failure of the given class.
func Is(err error, class Class) bool { return err != nil && Of(err).Class == class }

// DiskFull reports whether err comes from a disk of this machine that has no room.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Passing reports whether failures of this class go away by themselves.
func (c Class) Passing() bool {
	return c == NotReady || c == Busy || c == Unreachable || c == Interrupted
}
