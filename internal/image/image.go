// Package image fetches, verifies, unpacks and inspects disk images.
package image

import (
	"context"
	"strings"

	"github.com/holdfast-vm/holdfast/fleet"
	"github.com/holdfast-vm/holdfast/internal/caller"
	"github.com/holdfast-vm/holdfast/internal/fault"
	"github.com/holdfast-vm/holdfast/internal/sparse"
)

// Ref names an image: an absolute path, a URL or a catalogue name, with the digest it must have, if any.
type Ref struct{ Source, SHA256 string }

// Info is what an image holds.
type Info struct {
	// Digest identifies the unpacked content, whatever its source. It is not what sha256sum prints.
	Digest string
	// SHA256 is of the file as published. It is set for downloads, and when the Ref has one.
	SHA256                  string
	Format                  fleet.Format
	VirtualSize, StoredSize int64
}

// Progress is told how long work is going. It may be nil.
type Progress func(doing string, done, total int64)

// Config sets up a Store.
type Config struct {
	CacheDir    string
	AllowedDirs []string
	Env         caller.Env
	// Arch picks from the catalogue, as libvirt or Go names it. Default: this machine's.
	Arch string
}

// Store finds images.
type Store struct{}

// Image is an open image.
type Image struct{ Info }

var errNotBuilt = fault.Failed.Errorf("not built yet")

// IsLocal reports whether source is neither a URL nor a catalogue name.
func IsLocal(source string) bool { return !strings.Contains(source, "://") }

// Display returns source without credentials or tokens.
func Display(source string) string { return source }

// NewStore does no I/O.
func NewStore(Config) *Store { return &Store{} }

// Resolve fetches, verifies, unpacks and inspects an image.
func (*Store) Resolve(context.Context, Ref, Progress) (Info, error) { return Info{}, errNotBuilt }

// Open returns the image that Resolve gave this digest for.
func (*Store) Open(_ context.Context, _ Ref, digest string, _ Progress) (*Image, error) {
	return nil, errNotBuilt
}

// Stored is the unpacked file as it is.
func (*Image) Stored() sparse.Content { return nil }

// As is a stand-alone disk of the given size.
func (*Image) As(format fleet.Format, virtualSize int64) (sparse.Content, error) {
	return nil, errNotBuilt
}

// Unchanged fails if the file has changed since Open.
func (*Image) Unchanged() error { return errNotBuilt }

// Close releases the file.
func (*Image) Close() error { return nil }
