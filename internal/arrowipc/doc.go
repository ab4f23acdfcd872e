// Package arrowipc validates, frames, views, slices and gathers Arrow buffers.
// It works by physical layout, so it carries types that Arrow Go does not know.
//
// An [Array] is a view: it owns nothing, and is valid as long as the bytes that
// it was made from. Arrays from a [Decoder] have been validated, and everything
// else here relies on that and checks nothing again.
package arrowipc
