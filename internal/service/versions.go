package service

import "github.com/flightd/flightd/internal/protocol"

func (s *Service) routeVersions() {
	e := s.engine
	s.OnAction("tag", Writes, "Keep a version of a table or an array: {name, tag, version?, id?, overwrite?}",
		func(c *Call, r protocol.Tag) (protocol.Tag, error) { return e.Tag(c.ctx, r) })
	s.OnAction("untag", Writes, "Remove a tag: {name, tag}",
		func(c *Call, r protocol.Untag) (protocol.Untag, error) { return r, e.Store.Untag(c.ctx, r.Name, r.Tag) })
	s.OnAction("versions", Reads, "List a page of the versions that can be read: {name, id?, after?}",
		func(c *Call, r protocol.ListVersions) (protocol.Versions, error) { return e.Versions(c.ctx, r) })
	s.OnAction("restore", Writes, "Commit an earlier version's contents again: {name, version or tag, token?, if_version?, if_id?}",
		func(c *Call, r protocol.Restore) (protocol.Restored, error) { return e.Restore(c.ctx, r) })
	s.OnAction("purge", Writes, "End the untagged earlier versions, and remove deleted values from the files: {name}",
		func(c *Call, r protocol.Purge) (protocol.Purged, error) { return e.Purge(c.ctx, r) })
}
