// Package access decides who may call a server, and sets up TLS.
//
// Credentials are entries separated by white space; a line that starts with #
// is a comment.
//
//	read:TOKEN
//	write:TOKEN
//	read:USER:PASSWORD
//	write:USER:PASSWORD
//	read=corpus/*,eval;write=ann/*:TOKEN
//	node:TOKEN
//
// What comes before the first colon is the credential's [Rights].
//
// Every call carries a token, or a user and password, in its authorization
// header. Flight's handshake exchanges a password for a session token, which is
// an expiry signed with a key derived from that password. So no server stores
// sessions, all servers with the same credentials accept them, and changing a
// password ends them.
//
// No error or log line of this package contains any part of a credential.
package access
