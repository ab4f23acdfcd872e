package wire

import (
	"net"

	"golang.org/x/sys/unix"
)

// setUserTimeout makes the kernel close a TCP connection whose data stays unacknowledged
// for pingTimeout. gRPC sets the option only on a bare *net.TCPConn, which conn hides.
func setUserTimeout(socket net.Conn) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	// If this fails, keepalive pings still find a dead peer, only later.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(pingTimeout.Milliseconds()))
		})
	}
}
