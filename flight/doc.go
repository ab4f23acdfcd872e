// Package flight mounts flightd on a gRPC server of your own.
//
//	service, err := flight.Open("/var/lib/flightd", flight.Config{})
//	server := grpc.NewServer(service.ServerOptions()...)
//	service.Register(server)
//	server.Serve(flight.Listener(listener))
//
// The server options and the listener are what let replies go from mapped files
// to the socket without a copy. Both leave the host's other services as they
// are, and without them every answer is still right.
//
// A gRPC server can have only one Flight service. A host that has its own registers
// it in [Config.Fallback], and it receives whatever flightd does not recognise.
// flightd links none of Arrow's Flight packages, so the host may use those of any
// one release.
//
// [Service.Publish] serves the host's varlen arrays as a read-only table.
// [Service.HandleExchange] adds a DoExchange operation, and [Config.Funcs] adds
// functions to array.join.
package flight
