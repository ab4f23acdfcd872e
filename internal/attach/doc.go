// Package attach lets a process find the server of a data directory on its host, and
// keep that server running.
//
// Each user has a private runtime directory. A server's files in it are named after the
// device and inode of its data directory, so every path to that directory leads to the
// same server, and the length of that path does not matter:
//
//	KEY.sock      the lease socket
//	KEY-RANDOM    the Flight socket, which is new for each server process
//	KEY.log       the log of an embedded server
//
// A client connects to the lease socket, sends the byte 'a', and reads a [Status] as one
// line of JSON. The open connection is its lease, which the kernel ends however the
// client exits. An embedded server exits once it has had no lease for [IdleTimeout].
//
// A server binds the lease socket before it opens the data directory, which elects one
// of several that start together, and closes that socket after the data directory. So a
// connection that ends without a Status means that a new server can start now.
//
// The Python client's _embedded.py has a copy of the paths and of [Dial], since running
// a command for each attach would cost more than all the rest.
package attach
