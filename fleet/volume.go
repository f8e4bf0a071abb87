package fleet

import "strings"

// Volume is storage on a Salt minion, or a counted set of it. Set one of
// sparse_loop and block_device.
type Volume struct {
	// Count makes NAME-1 to NAME-count. Without it there is one volume, NAME.
	Count *int `json:"count,omitempty"`
	// Host may be left out when there is one Salt host.
	Host string `json:"host,omitempty"`
	// Minion is the id of the minion that holds the volume.
	Minion string `json:"minion"`
	// SparseLoop is a sparse file that holdfast makes and attaches to a loop device.
	SparseLoop *SparseLoop `json:"sparse_loop,omitempty"`
	// BlockDevice is the path of a blank device on the minion. It is never wiped.
	BlockDevice string `json:"block_device,omitempty"`
	// Filesystem is ext4 (the default), xfs or none.
	Filesystem Filesystem `json:"filesystem,omitempty"`
}

// SparseLoop is a sparse file behind a loop device.
type SparseLoop struct {
	// Size is the size of the device. The file takes room only as it is written.
	Size Size `json:"size"`
}

// Filesystem is what a volume is formatted with.
type Filesystem string

// The file systems.
const (
	Ext4         Filesystem = "ext4"
	XFS          Filesystem = "xfs"
	NoFilesystem Filesystem = "none"
)

// VolumeRequest is the input of ApplyVolume and DestroyVolume.
type VolumeRequest struct {
	Header
	Volume
}

// Validate checks the request alone.
func (r VolumeRequest) Validate() Problems {
	return append(r.validateSingle(r.Count), r.Volume.validate()...)
}

const (
	loopSector Size = 512
	// smallestXFS is the least that mkfs.xfs accepts.
	smallestXFS = 300 * MiB
)

func (v Volume) validate() Problems {
	var ps Problems
	ps.checkMinion(v.Minion)
	checkChoice(&ps, "filesystem", v.Filesystem, Ext4, XFS, NoFilesystem)
	switch {
	case v.SparseLoop != nil && v.BlockDevice != "":
		ps.add("block_device", "Keep one of them.", "a volume cannot have both sparse_loop and block_device")
	case v.SparseLoop != nil:
		ps = append(ps, v.SparseLoop.validate(v.Filesystem).Under("sparse_loop")...)
	case v.BlockDevice != "":
		ps.checkAbsolute("block_device", v.BlockDevice, "on the minion")
		if strings.ContainsAny(v.BlockDevice, ` "'\`) {
			ps.add("block_device", "Use another of the device's names.", "Salt's disk.dump cannot take a path with a space, a quote or a backslash")
		}
		if v.Count != nil && *v.Count > 1 {
			ps.add("count", "Give each device an entry of its own.", "%d volumes cannot share one block device", *v.Count)
		}
	default:
		ps.add("", "Add sparse_loop: {size: 10GiB} or block_device: /dev/sdb.", "a volume needs sparse_loop or block_device")
	}
	return ps
}

func (s SparseLoop) validate(filesystem Filesystem) Problems {
	var ps Problems
	switch {
	case s.Size < MiB:
		ps.add("size", "", "a size of %s or more is needed", MiB)
	case s.Size%loopSector != 0:
		ps.add("size", "", "%s is not a whole number of %d-byte sectors", s.Size, loopSector)
	case filesystem == XFS && s.Size < smallestXFS:
		ps.add("size", "Ask for more, or for ext4.", "%s is less than the %s that xfs needs", s.Size, smallestXFS)
	}
	return ps
}
