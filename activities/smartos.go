package activities

import (
	"errors"

	"github.com/holdfast-vm/holdfast/fleet"
)

func newSmartOSHost(fleet.Host, Options) (driver, error) {
	return nil, errors.New("smartos hosts are not built yet")
}
