// Package migrate copies datasets from one server to another, as a client of both. It
// relays an export of the source to an import of the target, and decodes neither.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/protocol"
)

// Options say what a copy may replace.
type Options struct {
	// Overwrite replaces datasets of the same names, and Force also those that have tags.
	Overwrite, Force bool
}

// Result describes a dataset on the source and its copy on the target.
type Result struct {
	Source  client.Description
	Name    string
	ID      string
	Version int64
}

// Copy copies the datasets of g in one commit, with their ids, versions and tags.
func Copy(ctx context.Context, source, target *client.Client, g Group, o Options) ([]Result, error) {
	var results []Result
	var err error
	switch first := g.Datasets[0]; {
	case first.Error != "":
		err = errors.New(first.Error)
	case first.TableFacts != nil && first.Published:
		err = copyPublished(ctx, source, target, g, o)
	default:
		results, err = copyStored(ctx, source, target, g, o)
	}
	if err != nil {
		return nil, fmt.Errorf("dataset %q: %w", g.Datasets[0].Name, err)
	}
	return results, nil
}

// copyPublished copies the rows of a published table, which has neither files nor tags.
func copyPublished(ctx context.Context, source, target *client.Client, g Group, o Options) error {
	rows, err := source.Table(g.Datasets[0].Name).Scan(ctx, client.ScanOptions{})
	if err != nil {
		return err
	}
	defer rows.Close()
	mode := client.Create
	if o.Overwrite {
		mode = client.Overwrite
	}
	_, err = target.Table(g.Name).Put(ctx, rows.Schema(), rows.All(), client.PutOptions{Mode: mode})
	return err
}

func copyStored(ctx context.Context, source, target *client.Client, g Group, o Options) (results []Result, err error) {
	var export protocol.Export
	request := protocol.Import{Names: g.ListTargetNames(), Overwrite: o.Overwrite, Force: o.Force}
	for _, d := range g.Datasets {
		export.Names = append(export.Names, d.Name)
	}
	if o.Overwrite {
		request.Drop = listReplacedVariables(ctx, target, g)
	}
	// A failure on either side cancels the other. An import commits only a whole export.
	relay, ctx := errgroup.WithContext(ctx)
	relay.Go(func() error {
		exchange, err := target.Exchange(ctx, protocol.ImportOp, request)
		if err != nil {
			return err
		}
		relay.Go(func() error { return sendExport(ctx, source, export, exchange) })
		results, err = readResults(exchange, g)
		return err
	})
	err = relay.Wait()
	return results, err
}

func sendExport(ctx context.Context, source *client.Client, request protocol.Export, to *client.Exchange) error {
	export, err := source.Get(ctx, protocol.ExportOp, request)
	if err != nil {
		return err
	}
	defer export.Close()
	for record, err := range export.All() {
		if err == nil {
			err = to.Send(record)
		}
		if err != nil {
			return err
		}
	}
	to.CloseSend()
	return nil
}

var errMalformedReply = errors.New("the reply to " + protocol.ImportOp + " does not have an id and a version for each dataset")

func readResults(exchange *client.Exchange, g Group) (results []Result, err error) {
	names := g.ListTargetNames()
	for record, err := range exchange.All() {
		if err != nil || record.NumCols() != 2 {
			return nil, cmp.Or(err, errMalformedReply)
		}
		ids, hasIDs := record.Column(0).(*array.String)
		versions, hasVersions := record.Column(1).(*array.Int64)
		if !hasIDs || !hasVersions || len(results)+ids.Len() > len(names) {
			return nil, errMalformedReply
		}
		for row := range ids.Len() {
			i := len(results)
			results = append(results, Result{g.Datasets[i], names[i], strings.Clone(ids.Value(row)), versions.Value(row)})
		}
	}
	if len(results) != len(names) {
		return nil, errMalformedReply
	}
	return results, nil
}
