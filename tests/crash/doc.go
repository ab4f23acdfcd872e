// Package crash tests what flightd promises about its data when things fail.
//
// Actors send random requests over Flight, each to datasets of its own, and keep
// a model of what those hold. After a failure, every actor's datasets must equal
// its model either before or after the one request that it had under way.
//
//	power_test.go    power loss, a full disk and failed syncs, on a simulated disk
//	process_test.go  kill -9, a small tmpfs and backups, with the real binary
//	damage_test.go   flipped bits, truncated and missing files, a newer format
//	soak_test.go     many clients that also give up, and nothing left behind
//	reset_test.go    a reset of a real kernel, under tests/dax
//	fixture_test.go  data directories that earlier releases wrote
//
// The defaults are a quick share. For the long forms:
//
//	go test ./tests/crash -timeout 0 -v -states 10000 -rounds 200
//	go test ./tests/crash -timeout 0 -v -run Soak -soak 10m
package crash
