package engine

import (
	"context"
	"errors"
	"io"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// Input is the stream of batches that a client sends.
type Input interface {
	// Recv returns the next batch, which has passed validation and has rows, or
	// io.EOF. In a DoPut, io.EOF means that the client wants a commit.
	Recv() (*arrowipc.Batch, error)
	// InputSchema waits for the schema, which comes even if no batch does.
	InputSchema() (*arrowipc.Schema, error)
	// Recycle lets the memory of the last batch be used again. It is
	// optional, and saves the next ones an allocation.
	Recycle()
	// Detach returns the memory of the last batch, and a function that does later what
	// Recycle would do now.
	Detach() (memory []byte, free func())
}

// EachBatch calls take with every batch of an input, until it ends.
func EachBatch(in Input, take func(*arrowipc.Batch) error) error {
	for {
		batch, err := in.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(batch)
		}
		if err != nil {
			return err
		}
	}
}

// Guarded returns the update that a request's token, if_version and if_id guard.
func Guarded(name string, kind store.Kind, mode store.Mode, g protocol.Guard) store.Update {
	u := store.Update{Name: name, Kind: kind, Mode: mode, Token: g.Token, IfVersion: g.IfVersion}
	if g.IfID != "" {
		u.IfID = new(store.ID)
		_ = u.IfID.UnmarshalText([]byte(g.IfID)) // what is no id matches no dataset
	}
	return u
}

// CheckStage refuses the guards of a staged write, which would guard nothing.
func CheckStage(u store.Update) error {
	if u.Token != "" || u.IfVersion != nil || u.IfID != nil {
		return fault.Invalid.Errorf("a stage takes no token, if_version or if_id; give them to %s.commit", u.Kind)
	}
	return nil
}

// GetCommitStatus reports whether the write with a token has committed.
func (e *Engine) GetCommitStatus(ctx context.Context, r protocol.FindCommit) (protocol.CommitStatus, error) {
	if r.Token == "" {
		return protocol.CommitStatus{}, fault.Invalid.Errorf("dataset %.300q: commit.status needs the token of a write", r.Name)
	}
	result, err := e.Store.FindCommit(ctx, r.Name, r.Token, r.Abort)
	if result == nil {
		return protocol.CommitStatus{}, err
	}
	return protocol.CommitStatus{Committed: true, PutResult: PutResult(*result)}, nil
}

// PutResult is the reply that a commit gets.
func PutResult(r store.Result) protocol.PutResult {
	return protocol.PutResult{Rows: r.Written, Version: r.Version}
}
