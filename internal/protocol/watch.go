package protocol

// TableWatch answers table.watch, whose request is a Dataset.
type TableWatch struct {
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Rows    int64  `json:"rows"`
	Bytes   int64  `json:"bytes"`
	// Retention is the seconds for which the version stays readable after this call.
	Retention float64 `json:"retention"`
	// Reason, if set, says why there is no Lock.
	Reason string    `json:"reason,omitempty"`
	Lock   WatchLock `json:"lock,omitzero"`
}

// WatchLock is a byte of a file, which the server keeps write-locked for as long as the
// reply is current.
type WatchLock struct {
	Path   string `json:"path"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}
