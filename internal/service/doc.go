// Package service is the Flight service: it checks access, parses requests,
// streams batches and reports errors, and leaves the work to the engine.
//
// Each family of operations has a file, which lists its routes. A route is a
// Flight method, an op, and a handler that takes the op's request struct.
package service
