package activities

import (
	"errors"

	"github.com/holdfast-vm/holdfast/fleet"
)

func newSaltHost(fleet.Host, Options) (driver, error) {
	return nil, errors.New("salt hosts are not built yet")
}
