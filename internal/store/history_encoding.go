package store

import (
	"encoding/json/v2"
	"fmt"

	"github.com/flightd/flightd/internal/fault"
)

// maxVersion leaves room for any number of later commits, and is exact in a JSON double.
const maxVersion = 1 << 52

// encodedHistory is the JSON form of a History. Edits and commits are manifests.
type encodedHistory struct {
	ID       ID               `json:"id"`
	Kind     Kind             `json:"kind"`
	Since    int64            `json:"since"`
	Commits  []byte           `json:"commits"`
	Versions []encodedVersion `json:"versions"`
}

type encodedVersion struct {
	Number int64    `json:"version"`
	Time   int64    `json:"time,omitzero"`
	Tags   []string `json:"tags,omitempty"`
	Edit   []byte   `json:"edit"`
}

// Encode returns the form that DecodeHistory reads.
func (h *History) Encode() ([]byte, error) {
	encoded := encodedHistory{ID: h.ID, Kind: h.Kind, Since: h.since, Commits: manifest{commits: h.commits}.encode()}
	for _, v := range h.Versions {
		edit := manifest{spec: v.Spec, deleted: v.Delete, put: v.Put}.encode()
		encoded.Versions = append(encoded.Versions, encodedVersion{v.Number, v.Time, v.Tags, edit})
	}
	return json.Marshal(encoded)
}

// DecodeHistory parses a history that a client sent for the dataset name, and checks its
// versions, tags and commits. The names of its files are only labels: the caller must
// replace each with a file of its own transaction, and check the specs and parts.
func DecodeHistory(name string, data []byte) (*History, error) {
	h, err := decodeHistory(name, data)
	if err != nil {
		return nil, fault.Invalid.Errorf("the history is malformed: %s", err.Error())
	}
	return h, nil
}

func decodeHistory(name string, data []byte) (*History, error) {
	var encoded encodedHistory
	if err := json.Unmarshal(data, &encoded); err != nil {
		return nil, err
	}
	commits, err := decodeManifest(encoded.Commits)
	if err != nil {
		return nil, err
	}
	h := &History{Name: name, ID: encoded.ID, Kind: encoded.Kind, since: encoded.Since, commits: commits.commits}
	var previous int64
	tags := map[string]bool{}
	for i, v := range encoded.Versions {
		if v.Number <= previous || v.Number > maxVersion || len(v.Tags) == 0 && i < len(encoded.Versions)-1 {
			return nil, fmt.Errorf("version %d is out of order, or is neither tagged nor the newest", v.Number)
		}
		for _, tag := range v.Tags {
			if err := checkTagName(tag); err != nil {
				return nil, err
			} else if tags[tag] || len(tags) == maxTags {
				return nil, fmt.Errorf("tag %q is repeated, or exceeds the limit of %d tags", tag, maxTags)
			}
			tags[tag] = true
		}
		m, err := decodeManifest(v.Edit)
		if err != nil {
			return nil, err
		}
		for j, p := range m.put {
			if j > 0 && p.Key <= m.put[j-1].Key || min(p.Row, p.Rows, p.Bytes) < 0 || max(p.Row, p.Rows, p.Bytes) > maxVersion {
				return nil, fmt.Errorf("the part with key %d of version %d is out of order or out of range", p.Key, v.Number)
			}
		}
		h.Versions, previous = append(h.Versions, HistoryVersion{v.Number, v.Time, v.Tags, Edit{Spec: m.spec, Delete: m.deleted, Put: m.put}}), v.Number
	}
	if h.ID == (ID{}) || len(h.Versions) == 0 || h.Versions[0].Spec == nil {
		return nil, fmt.Errorf("the id %s, the versions or the spec is empty", h.ID)
	}
	return h, h.checkCommits()
}

// checkCommits requires a row count for each version that is read as a prefix of the newest.
func (h *History) checkCommits() error {
	newest := h.Versions[len(h.Versions)-1].Number
	if h.since < 1 || h.since > newest || h.since < newest && h.Kind != Table {
		return fmt.Errorf("since is %d, and the newest version of this %s is %d", h.since, h.Kind, newest)
	}
	next := h.since
	for i, c := range h.commits {
		if c.version > newest || c.rows < 0 || i > 0 && c.version <= h.commits[i-1].version {
			return fmt.Errorf("the commit of version %d is out of order or out of range", c.version)
		}
		if c.version == next {
			next++
		}
	}
	if next < newest {
		return fmt.Errorf("the commit of version %d is missing", next)
	}
	return h.Walk(func(v HistoryVersion, snap *Snapshot) error {
		for i := 0; v.Number == newest && i < len(h.commits); i++ {
			if c := h.commits[i]; c.version >= h.since && c.version < newest && c.rows > snap.Rows() {
				return fmt.Errorf("version %d has %d rows, and is a prefix of only %d", c.version, c.rows, snap.Rows())
			}
		}
		return nil
	})
}
