package fleet

// Volume is storage on a Salt minion, or a counted set of it.
type Volume struct {
	// Count makes NAME-1 to NAME-count. Without it there is one volume, NAME.
	Count *int `json:"count,omitempty"`
	// Host may be left out when there is one Salt host.
	Host string `json:"host,omitempty"`
}

// VolumeRequest is the input of ApplyVolume and DestroyVolume.
type VolumeRequest struct {
	Header
	Volume
}

// Validate checks the request alone.
func (r VolumeRequest) Validate() Problems {
	return append(r.Header.validateSingle(r.Count), r.Volume.validate()...)
}

func (v Volume) validate() Problems { return nil }
