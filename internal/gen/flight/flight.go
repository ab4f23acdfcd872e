// Package flight has flightd's own generated types for the Arrow Flight protocol.
//
// Each release of Arrow Go registers Flight.proto with the protobuf runtime, which panics
// on a second registration. flightd imports none of those packages, so that a host
// program can link any one of them.
//
// go generate needs protoc: Debian's protobuf-compiler and libprotobuf-dev.
package flight

//go:generate -command install env GOBIN=$PWD/../../../.tools/bin go install
//go:generate install google.golang.org/protobuf/cmd/protoc-gen-go
//go:generate install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
//go:generate protoc --plugin=../../../.tools/bin/protoc-gen-go --go_out=paths=source_relative:. flightd_messages.proto
//go:generate protoc --plugin=../../../.tools/bin/protoc-gen-go-grpc --go-grpc_out=paths=source_relative,require_unimplemented_servers=false:. flightd_service.proto

// Short names of enum values.
const (
	DescriptorPATH             = FlightDescriptor_PATH
	DescriptorCMD              = FlightDescriptor_CMD
	CancelStatusNotCancellable = CancelStatus_CANCEL_STATUS_NOT_CANCELLABLE
)

// The types of the actions that Flight itself defines.
const (
	CancelFlightInfoActionType    = "CancelFlightInfo"
	RenewFlightEndpointActionType = "RenewFlightEndpoint"
)
