package access

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/tests/testcert"
)

const entries = "# a comment\r\nread:looker write:maker\r\n\nread:ann:pw write:bob:a:b\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(p *Policy, header string, write bool) error {
	rights, err := p.Rights(metadata.NewIncomingContext(context.Background(), metadata.Pairs(authorization, header)))
	return cmp.Or(err, rights.Some(write))
}

func TestCheck(t *testing.T) {
	p := must(Parse(entries))
	basic := func(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }
	for want, headers := range map[fault.Class][]string{
		"":           {"Bearer maker", "bearer  maker ", basic("bob:a:b"), strings.TrimRight(basic("bob:a:b"), "="), "Bearer " + must(p.login(t.Context(), basic("bob:a:b")))},
		fault.Denied: {"Bearer looker", basic("ann:pw"), "Bearer " + must(p.login(t.Context(), basic("ann:pw")))},
		fault.Unauthenticated: {
			"", "maker", "Bearer", "Bearer ", "Basic", "Basic !", "Bearer make", "Bearer makers", "Bearer ann:pw", "Bearer " + sessionPrefix,
			basic("ann"), basic("ann:"), basic("ann:a:b"), basic(":"), basic("maker"), "Digest maker",
			// A session of nobody, signed with no key.
			"Bearer " + new(credential).session(time.Now()),
		},
	} {
		for _, header := range headers {
			if got := fault.Of(check(p, header, true)); got != want {
				t.Errorf("a write with %q: %q, want %q", header, got, want)
			}
			if err := check(p, header, false); (err != nil) != (want == fault.Unauthenticated) {
				t.Errorf("a read with %q: %v", header, err)
			}
		}
	}
	if err := check(nil, "", true); err != nil {
		t.Errorf("no policy: %v", err)
	}
	if md := must(p.Peer().GetRequestMetadata(t.Context())); check(p, md[authorization], true) != nil {
		t.Error("a peer may not write")
	}
}

func TestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := must(Parse("write:bob:secret"))
		token := must(p.login(t.Context(), string(Basic("bob", "secret"))))
		header := string(Bearer(token))
		if err := check(must(Parse("read:other write:bob:secret")), header, true); err != nil {
			t.Errorf("on another node: %v", err)
		}
		if check(must(Parse("write:bob:changed")), header, false) == nil {
			t.Error("the session outlived its password")
		}
		raw := must(base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token, sessionPrefix)))
		for i := range raw {
			raw[i] ^= 1
			if _, err := p.identify("Bearer " + sessionPrefix + base64.RawURLEncoding.EncodeToString(raw)); err == nil {
				t.Errorf("byte %d of a session can be changed", i)
			}
			raw[i] ^= 1
		}
		time.Sleep(sessionLife - time.Second)
		if again := must(p.login(t.Context(), header)); again != token {
			t.Error("a session renewed itself")
		}
		time.Sleep(time.Second)
		if err := check(p, header, false); !errors.Is(err, fault.Unauthenticated) || !strings.Contains(err.Error(), "expired") {
			t.Errorf("after its life: %v", err)
		}
	})
}

func TestBadCredentialsAreNotQuoted(t *testing.T) {
	for _, text := range []string{
		"", "# hunter2", "hunter2", "admin:hunter2", "read:", "read::hunter2", "read:hunter2:", "read:hunter2é",
		"read:hunter2 write:hunter2", "read:hunter2:a write:hunter2:b",
	} {
		if _, err := Parse(text); !errors.Is(err, fault.Invalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestCredentialsFollowTheirFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "credentials")
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(recheckAfter)
		}
		var log bytes.Buffer
		write("write:first")
		p := must(Load(path, slog.New(slog.NewTextHandler(&log, nil))))
		for _, step := range []struct{ text, valid string }{{"write:second", "second"}, {"wrong:third", "second"}, {"wrong:third", "second"}, {"", ""}} {
			write(step.text)
			for _, token := range []string{"first", "second", "third"} {
				if err := check(p, "Bearer "+token, true); (err == nil) != (token == step.valid) {
					t.Errorf("after %q, %s: %v", step.text, token, err)
				}
			}
		}
		if text := log.String(); strings.Count(text, "cannot reload") != 1 || strings.Contains(text, "second") || strings.Contains(text, "third") {
			t.Errorf("the log is:\n%s", text)
		}
	})
}

// connect returns the server's verdict on a handshake.
func connect(server, client *tls.Config) error {
	near, far := net.Pipe()
	client = client.Clone()
	client.ServerName = "127.0.0.1"
	go func() { _, _ = io.Copy(io.Discard, tls.Client(far, client)); _ = far.Close() }()
	defer near.Close() //nolint:errcheck // a pipe
	// A pipe has no buffer, so a client's alert can cross the server's last flight.
	return errors.Join(near.SetDeadline(time.Now().Add(time.Millisecond)), tls.Server(near, server).Handshake())
}

func TestCertificatesFollowTheirFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		replace := func(path, with string) {
			if err := os.WriteFile(path, must(os.ReadFile(with)), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(recheckAfter)
		}
		cert, key := testcert.New(t)
		nextCert, nextKey := testcert.New(t)
		ann, annKey := testcert.New(t)
		bob, bobKey := testcert.New(t)
		authority, _ := testcert.New(t)
		replace(authority, ann)
		server := must(ServerTLS(cert, key, authority, log))
		clients := map[string]*tls.Config{
			"ann":       must(ClientTLS(cert, ann, annKey, log)),
			"nobody":    must(ClientTLS(cert, "", "", log)),
			"ann later": must(ClientTLS(nextCert, ann, annKey, log)),
			"bob later": must(ClientTLS(nextCert, bob, bobKey, log)),
		}
		only := func(want string) {
			t.Helper()
			for name, client := range clients {
				if err := connect(server, client); (err == nil) != (name == want) {
					t.Errorf("only %s should connect; %s: %v", want, name, err)
				}
			}
		}
		only("ann")
		replace(cert, nextCert) // which does not match the key yet
		only("ann")
		replace(key, nextKey)
		only("ann later")
		replace(authority, bob)
		only("bob later")

		for _, files := range [][3]string{{cert, "", ""}, {cert, annKey, ""}, {cert, key, key}, {cert + ".missing", key, ""}} {
			if _, err := ServerTLS(files[0], files[1], files[2], log); !errors.Is(err, fault.Invalid) {
				t.Errorf("%q: %v", files, err)
			}
		}
	})
}
