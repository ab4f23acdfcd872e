// Package client is the Go client of a flightd server.
//
// [Dial] returns a [Client], and that gives handles on the three kinds of
// dataset. A handle is only a name, so it costs nothing and cannot fail.
//
//	c.Table("tokens")    Put, Scan, Take         Arrow records
//	c.Sketches("users")  Add, Estimates, Scan    a HyperLogLog for each int64 key
//	c.Array("wind")      Write, Read             blocks of package transform
//
// Work on the server is [Client.ANF] for graphs, and a [Job] for arrays.
//
// A write is one transaction. It commits only if its input ends without an
// error, so a failed or killed program leaves nothing behind. With a token in
// its [Guard], a write whose outcome was lost can be repeated safely.
//
// A read sees one version. It goes straight to the nodes that hold the data,
// and to another if one fails. On the server's own host, a scan of a table maps
// the server's files and uses no socket.
//
// As with Arrow's own readers, a record from [Reader.All] is valid until the
// loop moves on, because its memory is then used again or unmapped. Retain it
// to keep it. Whatever a function returns belongs to the caller, and needs no
// Release.
//
// Errors match the Err variables, or the context's error, with errors.Is.
package client
