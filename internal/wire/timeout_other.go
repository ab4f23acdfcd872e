//go:build !linux

package wire

import "net"

// setUserTimeout does nothing, since only Linux has TCP_USER_TIMEOUT.
func setUserTimeout(net.Conn) {}
