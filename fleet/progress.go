package fleet

// Beat is the heartbeat of a running step: what it is doing, and how far it is.
type Beat struct {
	Doing string `json:"doing,omitempty"`
	// Done and Total are bytes. Total is zero when it is not known.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Behind is the id of the workflow that this step waits for.
	Behind string `json:"behind,omitempty"`
}
