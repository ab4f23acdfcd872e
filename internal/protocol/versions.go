package protocol

import "time"

// Tag is the request of tag, and its reply.
type Tag struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	Tag  string `json:"tag"`
	// Version is the newest if nil.
	Version   *int64 `json:"version,omitempty"`
	Overwrite bool   `json:"overwrite,omitempty"`
}

// Untag is the request of untag.
type Untag struct {
	Name string `json:"name"`
	Tag  string `json:"tag"`
}

// ListVersions is the request of versions.
type ListVersions struct {
	Name  string `json:"name"`
	ID    string `json:"id,omitempty"`
	After int64  `json:"after,omitempty"`
}

// Versions answers versions.
type Versions struct {
	Versions []Version `json:"versions"`
	// Next is the After of the next page, if there is one.
	Next int64 `json:"next,omitempty"`
}

// Version is a version that can be read.
type Version struct {
	Version int64     `json:"version"`
	Time    time.Time `json:"time,omitzero"`
	Tags    []string  `json:"tags"`
}

// Restore is the request of restore.
type Restore struct {
	Dataset
	Guard
}

// Restored answers restore.
type Restored struct {
	Version int64 `json:"version"`
}

// Purge is the request of purge.
type Purge struct {
	Name string `json:"name"`
}

// Purged answers purge.
type Purged struct {
	HeldBy []string `json:"held_by"`
}
