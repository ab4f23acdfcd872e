// Package protocol defines the JSON requests and replies that the server and
// the Go client share, with a file for each family of operations. A request's
// op is not among its fields: it selects the type.
package protocol
