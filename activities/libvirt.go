package activities

import (
	"errors"

	"github.com/holdfast-vm/holdfast/fleet"
)

func newLibvirtHost(fleet.Host, Options) (driver, error) {
	return nil, errors.New("libvirt hosts are not built yet")
}
