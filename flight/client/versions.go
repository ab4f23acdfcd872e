package client

import (
	"context"
	"time"

	"github.com/flightd/flightd/internal/protocol"
)

// Version is a version of a table or an array that can be read.
type Version struct {
	Version int64 `json:"version"`
	// Time is that of its commit, or zero if the server does not know it.
	Time time.Time `json:"time,omitzero"`
	Tags []string  `json:"tags"`
}

// Versions lists the versions of a table or an array that can be read, oldest first.
func (c *Client) Versions(ctx context.Context, name string) (versions []Version, err error) {
	for request := (protocol.ListVersions{Name: name}); ; {
		var page protocol.Versions
		if err := c.act(ctx, true, "versions", request, &page); err != nil {
			return nil, err
		}
		for _, v := range page.Versions {
			versions = append(versions, Version(v))
		}
		if request.After = page.Next; page.Next == 0 {
			return versions, nil
		}
	}
}

// Tag keeps a version of a table or an array until it is untagged, and returns its
// number. Version 0 is the newest. Only overwrite moves a tag from another version.
func (c *Client) Tag(ctx context.Context, name, tag string, version int64, overwrite bool) (int64, error) {
	request := protocol.Tag{Name: name, Tag: tag, Overwrite: overwrite}
	if version != 0 {
		request.Version = &version
	}
	var reply Commit
	err := c.act(ctx, false, "tag", request, &reply)
	return reply.Version, err
}

// Untag removes a tag.
func (c *Client) Untag(ctx context.Context, name, tag string) error {
	return c.act(ctx, false, "untag", protocol.Untag{Name: name, Tag: tag}, nil)
}

// Restore commits what an earlier version of a table or an array holds as a new
// version, which it returns. It copies no data.
func (c *Client) Restore(ctx context.Context, name string, version int64, g Guard) (int64, error) {
	request := protocol.Restore{Name: name, Version: &version, Guard: g.encode()}
	reply, err := c.commit(ctx, "restore", request)
	return reply.Version, err
}

// Purge ends the untagged earlier versions of a table or an array, and removes deleted
// values from its files. It returns the tags that may still hold some.
func (c *Client) Purge(ctx context.Context, name string) (heldBy []string, err error) {
	var reply protocol.Purged
	err = c.act(ctx, true, "purge", protocol.Purge{Name: name}, &reply)
	return reply.HeldBy, err
}
