package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/fault"
)

var (
	// ErrInvalid is a request or input that can never succeed, one past a limit,
	// or a dataset of another kind.
	ErrInvalid = errors.New("invalid argument")
	// ErrConflict is a commit that lost to another, or a [Guard] whose IfVersion or
	// IfID did not match. Nothing was committed. It also matches ErrInvalid.
	ErrConflict = fmt.Errorf("%w: commit conflict", ErrInvalid)
	// ErrNotFound is a missing dataset, or a version or stage that has expired.
	ErrNotFound = errors.New("not found")
	// ErrExists is a name that had to be new.
	ErrExists = errors.New("already exists")
	// ErrUnauthenticated is missing or wrong credentials.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrDenied is a write with read-only credentials.
	ErrDenied = errors.New("permission denied")
	// ErrUnavailable may pass: the server is down, busy or out of space. If a write
	// fails with it, the client could not always learn whether it committed; a repeat
	// with the same [Guard.Token] is safe.
	ErrUnavailable = errors.New("unavailable")
	// ErrInternal is damaged data, or a fault in the server or its reply.
	ErrInternal = errors.New("internal error")
)

var sentinels = map[codes.Code]error{
	codes.InvalidArgument:   ErrInvalid,
	codes.ResourceExhausted: ErrInvalid, // gRPC's own limit on a message
	codes.Aborted:           ErrConflict,
	codes.NotFound:          ErrNotFound,
	codes.AlreadyExists:     ErrExists,
	codes.Unauthenticated:   ErrUnauthenticated,
	codes.PermissionDenied:  ErrDenied,
	codes.Unavailable:       ErrUnavailable,
	codes.Canceled:          context.Canceled,
	codes.DeadlineExceeded:  context.DeadlineExceeded,
}

// callError keeps its gRPC status for status.Code.
type callError struct{ status *status.Status }

func (e callError) GRPCStatus() *status.Status { return e.status }

func (e callError) Unwrap() error {
	if err, ok := sentinels[e.status.Code()]; ok {
		return err
	}
	return ErrInternal
}

// Error leaves out the code's name, which the server adds for other clients.
func (e callError) Error() string {
	code, rest, found := strings.Cut(e.status.Message(), ": ")
	if found && strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
		return rest
	}
	return e.status.Message()
}

// classify makes an error of gRPC, or a complaint about the caller's input,
// match a sentinel.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if s, ok := status.FromError(err); ok {
		return callError{s}
	}
	if errors.Is(err, fault.Invalid) {
		return invalidf("%v", err)
	}
	return err
}

func invalidf(format string, args ...any) error {
	return callError{status.Newf(codes.InvalidArgument, format, args...)}
}

func badReply(problem any) error {
	return callError{status.Newf(codes.Internal, "the server's reply is malformed: %v", problem)}
}
