// Package fault classifies errors, so that the layer that finds a problem
// decides what a client is told without knowing about gRPC.
package fault

import (
	"errors"
	"fmt"
)

// Class is a kind of failure. It is itself an error, to be tested with
// errors.Is.
type Class string

const (
	// Invalid is a request or input that can never succeed, limits included.
	Invalid Class = "invalid argument"
	// NotFound is a missing dataset, or an expired version or ticket.
	NotFound Class = "not found"
	// Exists is a name that had to be new.
	Exists Class = "already exists"
	// Conflict is a commit that lost to another, or whose precondition did not hold.
	Conflict Class = "commit conflict"
	// Unauthenticated is a call without valid credentials.
	Unauthenticated Class = "unauthenticated"
	// Denied is a call that its credentials do not allow.
	Denied Class = "permission denied"
	// Unavailable may succeed later: a full disk, a lost node, a shutdown.
	Unavailable Class = "unavailable"
	// Corrupt is stored data that fails its checks.
	Corrupt Class = "data is damaged"
)

func (c Class) Error() string { return string(c) }

// Errorf formats an error of class c. The class is not part of its text.
func (c Class) Errorf(format string, args ...any) error {
	return &classified{class: c, err: fmt.Errorf(format, args...)}
}

// Wrap gives err the class c, unless it is nil or has a class already.
func (c Class) Wrap(err error) error {
	if err == nil || Of(err) != "" {
		return err
	}
	return &classified{class: c, err: err}
}

// Of returns the outermost class of err, or "" if it has none.
func Of(err error) Class {
	var class Class
	errors.As(err, &class)
	return class
}

type classified struct {
	class Class
	err   error
}

func (e *classified) Error() string   { return e.err.Error() }
func (e *classified) Unwrap() []error { return []error{e.class, e.err} }
