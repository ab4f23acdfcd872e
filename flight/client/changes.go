package client

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/transform"
)

// ArrayChange is one array's part of [Client.CommitArrays]. It creates the array, or
// changes those of its Shape, Dims and Attrs that are not nil, and then applies the
// Stages; or it drops the array.
type ArrayChange struct {
	Name      string          `json:"name"`
	Create    *ArrayFacts     `json:"create,omitempty"`
	Overwrite bool            `json:"overwrite,omitempty"`
	Shape     []int64         `json:"shape,omitzero"`
	Dims      []string        `json:"dims,omitzero"`
	Attrs     json.RawMessage `json:"attrs,omitempty"`
	Stages    []Stage         `json:"stages,omitempty"`
	Drop      bool            `json:"drop,omitempty"`
	// IfVersion and IfID are as in a [Guard].
	IfVersion *int64 `json:"if_version,omitempty"`
	IfID      string `json:"if_id,omitempty"`
}

// StageChange is [Array.Stage] for an array as a change will create or resize it. It adds
// the stage to the change.
func (c *Client) StageChange(ctx context.Context, change *ArrayChange, blocks iter.Seq2[transform.Block, error]) error {
	request := protocol.ArrayWrite{
		Name: change.Name, Commit: protocol.CommitStage, Create: (*protocol.ArrayFacts)(change.Create), Shape: change.Shape,
	}
	result, err := c.put(ctx, "array.write", request, feedBlocks(blocks))
	if err == nil {
		change.Stages = append(change.Stages, Stage(result.Stage))
	}
	return err
}

// CommitArrays makes all the changes or none, and returns the version that each made, or 0
// for a drop. token is as in a [Guard].
func (c *Client) CommitArrays(ctx context.Context, token string, changes ...ArrayChange) (versions []int64, err error) {
	var stages []Stage
	for _, change := range changes {
		stages = append(stages, change.Stages...)
	}
	request := struct {
		Arrays []ArrayChange `json:"arrays"`
		Token  string        `json:"token,omitempty"`
	}{append([]ArrayChange{}, changes...), Guard{Token: token}.encode(stages...).Token}
	var reply struct{ Arrays []struct{ Version int64 } }
	err = c.act(ctx, true, "array.commit", request, &reply)
	for _, made := range reply.Arrays {
		versions = append(versions, made.Version)
	}
	return versions, err
}
