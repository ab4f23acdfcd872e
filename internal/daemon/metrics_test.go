package daemon

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestProfilesAreForLoopbackOnly(t *testing.T) {
	for from, want := range map[string]int{
		"127.0.0.1:1": http.StatusOK, "[::1]:1": http.StatusOK, "192.0.2.1:1": http.StatusForbidden, "": http.StatusForbidden,
	} {
		reply := httptest.NewRecorder()
		loopbackOnly(func(http.ResponseWriter, *http.Request) {})(reply, &http.Request{RemoteAddr: from})
		if reply.Code != want {
			t.Errorf("a request from %q got %d, want %d", from, reply.Code, want)
		}
	}
}
