package fleet

// Zone is a SmartOS zone.
type Zone struct {
	// Host may be left out when there is one SmartOS host.
	Host string `json:"host,omitempty"`
}

// ZoneRequest is the input of ApplyZone and DestroyZone.
type ZoneRequest struct {
	Header
	Zone
}

// Validate checks the request alone.
func (r ZoneRequest) Validate() Problems { return append(r.Header.validate(), r.Zone.validate()...) }

func (z Zone) validate() Problems { return nil }
