package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/protocol"
)

// Guard makes a commit safe to repeat, or conditional.
type Guard struct {
	// Token names the commit. Repeating a recent one changes nothing and gives
	// the same result. If it is empty, the client makes one for this call.
	Token string
	// IfVersion, if not nil, is the only version to commit onto.
	IfVersion *int64
	// IfID, if not empty, is the only dataset to commit onto: a [Description.ID].
	IfID string
}

// Commit is the result of a write.
type Commit struct {
	// Rows counts the rows, or the pieces, of this write.
	Rows    int64 `json:"rows"`
	Version int64 `json:"version"`
}

// encode returns g for a request, with a new token if it has none. A commit of stages
// needs none, since the server takes their list as its token.
func (g Guard) encode(stages ...Stage) protocol.Guard {
	if g.Token == "" && len(stages) == 0 {
		g.Token = rand.Text()
	}
	return protocol.Guard(g)
}

// commit runs an action that commits. Its request has a token, and so is safe to repeat.
func (c *Client) commit(ctx context.Context, op string, request any) (commit Commit, err error) {
	err = c.act(ctx, true, op, request, &commit)
	return commit, err
}

// lostReplyError is the failure of a streaming call after the server had all of its input.
type lostReplyError struct{ error }

func (e lostReplyError) Unwrap() error { return e.error }

// markLostReply wraps an error from receiving, if the server may have committed all the same.
func markLostReply(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return lostReplyError{err}
	}
	return err
}

// commitStream runs a streaming write, which cannot be repeated. If the reply is lost, it
// finds the outcome by the token.
func (c *Client) commitStream(ctx context.Context, name string, g Guard, write func(protocol.Guard) (protocol.PutResult, error)) (Commit, error) {
	guard := g.encode()
	result, err := write(guard)
	if _, lost := errors.AsType[lostReplyError](err); !lost {
		return Commit{result.Rows, result.Version}, err
	}
	// The caller's own token is not aborted, so that the caller can repeat the write with it.
	request := protocol.FindCommit{Name: name, Token: guard.Token, Abort: g.Token == ""}
	var status protocol.CommitStatus
	switch lookupErr := c.act(ctx, true, "commit.status", request, &status); {
	case lookupErr == nil && status.Committed:
		return Commit{status.Rows, status.Version}, nil
	case lookupErr == nil && request.Abort:
		return Commit{}, fmt.Errorf("%w; nothing was committed to %q", err, name)
	}
	return Commit{}, fmt.Errorf("%w; the write to %q may have committed", err, name)
}

// upload runs a DoPut that commits only if it ends with the commit mark.
func (c *Client) upload(ctx context.Context, op, name string, g Guard, newRequest func(protocol.Write) any, feed func(*stream) error) (Commit, error) {
	return c.commitStream(ctx, name, g, func(guard protocol.Guard) (protocol.PutResult, error) {
		return c.put(ctx, op, newRequest(protocol.Write{Guard: guard, Commit: protocol.CommitExplicit}), feed)
	})
}
