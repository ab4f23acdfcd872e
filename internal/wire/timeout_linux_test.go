package wire

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAcceptedConnectionHasUserTimeout(t *testing.T) {
	listener := Listener(must(net.Listen("tcp", "127.0.0.1:0")))
	defer listener.Close()
	client := must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	accepted := must(listener.Accept())
	defer accepted.Close()

	var milliseconds int
	err := must(accepted.(*conn).Conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
		milliseconds = must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT))
	})
	if err != nil || int64(milliseconds) != pingTimeout.Milliseconds() {
		t.Errorf("TCP_USER_TIMEOUT is %d ms (error %v), expected %v", milliseconds, err, pingTimeout)
	}
}
