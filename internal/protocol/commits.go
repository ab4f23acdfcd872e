package protocol

// FindCommit is the request of commit.status.
type FindCommit struct {
	Name  string `json:"name"`
	Token string `json:"token"`
	// Abort keeps a write that has not committed from doing so later.
	Abort bool `json:"abort,omitzero"`
}

// CommitStatus answers commit.status.
type CommitStatus struct {
	Committed bool `json:"committed"`
	PutResult
}
