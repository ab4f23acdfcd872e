package access

import (
	"bytes"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/fault"
)

const (
	sessionLife = 24 * time.Hour
	// No configured token has a colon, so none looks like a session's.
	sessionPrefix = "s1:"
	// keyRounds makes it slow to guess a password from a session token.
	keyRounds = 100_000
)

// Secrets are compared as digests, so that not even their length shows.
type digest = [sha256.Size]byte

type credential struct {
	Rights
	header     string // the authorization header that presents it
	secret     digest // of header
	user       digest // zero for a token
	sessionKey []byte
}

type keyring []credential

func parseKeyring(text string) (keyring, error) {
	var ring keyring
	for n, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for entry := range strings.FieldsSeq(line) {
			c, err := parseCredential(entry)
			if err != nil {
				return nil, fault.Invalid.Errorf("line %d of the credentials %w", n+1, err)
			}
			if ring.bySecret(c.header) != nil || c.sessionKey != nil && ring.byUser(c.user) != nil {
				return nil, fault.Invalid.Errorf("line %d of the credentials repeats a token or a user", n+1)
			}
			ring = append(ring, c)
		}
	}
	return ring, nil
}

func parseCredential(entry string) (c credential, err error) {
	role, secret, _ := strings.Cut(entry, ":")
	user, password, isUser := strings.Cut(secret, ":")
	var known bool
	if c.Rights, known = parseRights(role); !known || user == "" || isUser && password == "" {
		return c, fault.Invalid.Errorf("has an entry that is not RIGHTS:TOKEN or RIGHTS:USER:PASSWORD, where RIGHTS is such as read, write, read=a/*,b;write=c or node")
	}
	if isUser {
		c.header, c.user = string(Basic(user, password)), sha256.Sum256([]byte(user))
		c.sessionKey, err = pbkdf2.Key(sha256.New, password, []byte("flightd session key for "+user), keyRounds, sha256.Size)
	} else {
		c.header = string(Bearer(secret))
		if strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
			err = fault.Invalid.Errorf("has a token that is not printable ASCII, which a header cannot carry")
		}
	}
	c.secret = sha256.Sum256([]byte(c.header))
	return c, err
}

func (ring keyring) bySecret(header string) *credential {
	return ring.find(sha256.Sum256([]byte(header)), func(c *credential) *digest { return &c.secret })
}

func (ring keyring) byUser(user digest) *credential {
	return ring.find(user, func(c *credential) *digest { return &c.user })
}

// find compares with every credential, whichever matches.
func (ring keyring) find(want digest, field func(*credential) *digest) *credential {
	found := -1
	for i := range ring {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(want[:], field(&ring[i])[:]), i, found)
	}
	if found < 0 {
		return nil
	}
	return &ring[found]
}

// session returns a token for a user: its digest, the expiry in Unix seconds,
// and an HMAC of the two.
func (c *credential) session(now time.Time) string {
	claim := binary.BigEndian.AppendUint64(bytes.Clone(c.user[:]), uint64(now.Add(sessionLife).Unix()))
	return sessionPrefix + base64.RawURLEncoding.EncodeToString(append(claim, sign(c.sessionKey, claim)...))
}

func sign(key, claim []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(claim)
	return mac.Sum(nil)
}

func (ring keyring) bySession(token string, now time.Time) (*credential, error) {
	const claimSize = sha256.Size + 8
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(raw) != claimSize+sha256.Size {
		return nil, errWrong
	}
	claim, signature := raw[:claimSize], raw[claimSize:]
	var key []byte // an unknown user costs the same work as a known one
	c := ring.byUser(digest(claim))
	if c != nil {
		key = c.sessionKey
	}
	if !hmac.Equal(signature, sign(key, claim)) || key == nil {
		return nil, errWrong
	}
	if now.Unix() >= int64(binary.BigEndian.Uint64(claim[sha256.Size:])) {
		return nil, fault.Unauthenticated.Errorf("the session has expired after %v; repeat the handshake", sessionLife)
	}
	return c, nil
}
