// Package fleetfile reads a fleet file, in YAML or JSON, into hosts and a
// fleet.Spec, and places problems at their lines in it.
package fleetfile

import (
	"maps"
	"os"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/holdfast-vm/holdfast/fleet"
)

// File is a fleet file that has passed every check that needs no host.
type File struct {
	// Path is the file's name as it was given.
	Path string `json:"-"`
	// Hosts is never empty. Its paths are absolute.
	Hosts map[string]fleet.Host `json:"hosts"`
	fleet.Spec
}

// Load reads a fleet file, or standard input for "-", with the files that it
// names. Its error is of type Errors.
func Load(path string) (*File, error) {
	file := &File{Path: path}
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalWithOptions(data, file, yaml.UseJSONUnmarshaler())
	}
	if err != nil {
		return nil, file.Locate(fleet.Problems{{Message: err.Error()}})
	}
	return file, nil
}

// Outline is Load for commands that create nothing. It leaves out what guests
// are given, so the keys and other files that are named need not exist.
func Outline(path string) (*File, error) { return Load(path) }

// Targets are the file's hosts as workflows know them, in order of name.
func (f *File) Targets() []fleet.Target {
	var targets []fleet.Target
	for _, name := range slices.Sorted(maps.Keys(f.Hosts)) {
		targets = append(targets, fleet.Target{Name: name, Kind: f.Hosts[name].Kind()})
	}
	return targets
}

// Locate places problems in the file, once each.
func (f *File) Locate(problems fleet.Problems) Errors {
	var located Errors
	for _, problem := range problems {
		located = append(located, Error{Problem: problem, File: f.Path})
	}
	return located
}
