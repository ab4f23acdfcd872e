package service

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/fault"
)

// maxErrorBytes keeps a message under 2 KiB. gRPC may triple it by
// percent-encoding, and clients refuse trailers past 8 KiB.
const maxErrorBytes = 1900

var classCodes = map[fault.Class]codes.Code{
	fault.Invalid:         codes.InvalidArgument,
	fault.NotFound:        codes.NotFound,
	fault.Exists:          codes.AlreadyExists,
	fault.Conflict:        codes.Aborted,
	fault.Unauthenticated: codes.Unauthenticated,
	fault.Denied:          codes.PermissionDenied,
	fault.Unavailable:     codes.Unavailable,
	fault.Corrupt:         codes.Internal,
}

var codeNames = map[codes.Code]string{
	codes.InvalidArgument:   "INVALID_ARGUMENT",
	codes.NotFound:          "NOT_FOUND",
	codes.AlreadyExists:     "ALREADY_EXISTS",
	codes.Aborted:           "ABORTED",
	codes.Unauthenticated:   "UNAUTHENTICATED",
	codes.PermissionDenied:  "PERMISSION_DENIED",
	codes.Unavailable:       "UNAVAILABLE",
	codes.Internal:          "INTERNAL",
	codes.ResourceExhausted: "RESOURCE_EXHAUSTED",
	codes.Canceled:          "CANCELLED",
	codes.DeadlineExceeded:  "DEADLINE_EXCEEDED",
}

// toStatus gives an error its code, and a message that starts with the code's
// name, because pyarrow hides some codes.
func toStatus(err error) *status.Status {
	if err == nil {
		return status.New(codes.OK, "")
	}
	code, message := codes.Internal, err.Error()
	transport, fromGRPC := status.FromError(err)
	switch class := fault.Of(err); {
	case class != "":
		code = classCodes[class]
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		code = status.FromContextError(err).Code()
	case fromGRPC && codeNames[transport.Code()] != "":
		code, message = transport.Code(), transport.Message()
	}
	if len(message) > maxErrorBytes {
		// The end often says what would be accepted.
		message = message[:maxErrorBytes*2/3] + " … " + message[len(message)-maxErrorBytes/3:]
	}
	return status.New(code, codeNames[code]+": "+strings.ToValidUTF8(message, ""))
}
