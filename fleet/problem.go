package fleet

import (
	"fmt"
	"strings"
)

// Problem is a fault in a request, or a reason to refuse its plan.
type Problem struct {
	// Path names the field, such as vms.web.disks[0].size.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	// Hint says what to do about it, as a sentence.
	Hint string `json:"hint,omitempty"`
}

func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if p.Hint != "" {
		text += ". " + p.Hint
	}
	return text
}

// Problems are all the faults that were found together.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Under returns the problems with their paths placed under prefix.
func (ps Problems) Under(prefix string) Problems {
	var placed Problems
	for _, p := range ps {
		switch {
		case p.Path == "":
			p.Path = prefix
		case prefix != "":
			p.Path = prefix + "." + p.Path
		}
		placed = append(placed, p)
	}
	return placed
}

func (ps *Problems) add(path, hint, format string, args ...any) {
	*ps = append(*ps, Problem{Path: path, Message: fmt.Sprintf(format, args...), Hint: hint})
}
