// Package wire moves Flight messages through gRPC with as few copies as it
// allows. It knows nothing of what they mean.
//
// Bytes in a pmem mapping are not copied before the kernel, or TLS, takes them:
//
//	Send    passes the pieces of a body to gRPC, and leases their mappings
//	gRPC    cuts them into HTTP/2 frames on a goroutine of its own
//	conn    leases the frames in turn, and gathers them into one writev
//
// A lease keeps pages mapped through a drop, a compaction or a shutdown. Recv
// copies the frames of a body once, into aligned memory that Arrow can view.
//
// A server gets all this from [ServerOptions] and [Listener], a client from
// [Dial]. Send and Recv also work on any other gRPC stream, with more copying.
package wire
