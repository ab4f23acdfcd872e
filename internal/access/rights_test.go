package access

import (
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

func TestPatterns(t *testing.T) {
	r, ok := parseRights("read=era5/*,a.b,my%20set%2A;write=*/ann")
	for name, want := range map[string]string{
		"era5/u": "r", "era5/": "r", "era5": "", "xera5/u": "", "a.b": "r", "axb": "", "a.bc": "", "my set*": "r", "my sets": "", "x/y/ann": "rw",
	} {
		got := ""
		for i, letter := range []string{"r", "w"} {
			if r.Allow(name, i == 1) == nil {
				got += letter
			}
		}
		if !ok || got != want {
			t.Errorf("%q has the rights %q, want %q", name, got, want)
		}
	}
	for _, bad := range []string{"", "read=", "read=a,,b", "read=%zz", "read;", "node=a", "read;node", "Read"} {
		if _, ok := parseRights(bad); ok {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestWrongGuessesAreSlowedAndNobodyElseIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := must(Parse("read:right"))
		took := func(host byte, port int, token string) time.Duration {
			ctx := peer.NewContext(t.Context(), &peer.Peer{Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host), Port: port}})
			start := time.Now()
			_, err := p.Rights(metadata.NewIncomingContext(ctx, metadata.Pairs(authorization, "Bearer "+token)))
			if (err == nil) != (token == "right") {
				t.Errorf("%q: %v", token, err)
			}
			return time.Since(start)
		}
		took(1, 1, "right")
		var guessing time.Duration
		for i := range 120 {
			guessing += took(1, 100+i, fmt.Sprint(i))
		}
		if guessing != 100*guessInterval {
			t.Errorf("120 guesses took %v", guessing)
		}
		if others := took(1, 1, "right") + took(1, 2, "7") + took(2, 1, "right"); others != 0 {
			t.Errorf("those who were not guessing waited %v", others)
		}
		if took(1, 3, "right") == 0 {
			t.Error("a right guess was answered sooner than a wrong one")
		}
	})
}
