// Package seed writes files into a disk image before its first boot.
package seed

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/caller"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/image"
	"github.com/holdfast-vm/holdfast/internal/sparse"
)

var errNotBuilt = fault.Failed.Errorf("not built yet")

// Available fails if libguestfs is missing.
func Available(caller.Env) error { return errNotBuilt }

// Job is one VM's seeding.
type Job struct {
	Image *image.Image
	Spec  fleet.Seed
	Keys  *fleet.Keyring
	Name  string
	Index int
}

// MinionID is the id of a VM's minion.
func MinionID(spec fleet.SaltMinion, name string, index int) string {
	return strings.NewReplacer("{{name}}", name, "{{index}}", strconv.Itoa(index)).Replace(cmp.Or(spec.ID, name))
}

// Seeder seeds images.
type Seeder struct{}

// NewSeeder does no I/O.
func NewSeeder(caller.Env) *Seeder { return &Seeder{} }

// Seed returns the job's image with its files in place.
func (*Seeder) Seed(context.Context, Job) (*Disk, error) { return nil, errNotBuilt }

// Disk is a seeded image.
type Disk struct {
	// Fingerprint is of the minion's key, as salt-key shows it.
	Fingerprint string
}

// Overlay is a qcow2 file of only the changed clusters.
func (*Disk) Overlay(backingPath string, backingFormat fleet.Format, virtualSize int64) (sparse.Content, error) {
	return nil, errNotBuilt
}

// As is a stand-alone disk of the given size.
func (*Disk) As(format fleet.Format, virtualSize int64) (sparse.Content, error) {
	return nil, errNotBuilt
}

// Close releases the disk.
func (*Disk) Close() error { return nil }
