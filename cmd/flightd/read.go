package main

import (
	"bufio"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
)

func init() { register(newRead) }

// A readRequest is the standard input of the read command. Paths are bytes
// because they need not be UTF-8, and schemas are IPC messages.
type readRequest struct {
	Paths       [][]byte `json:"paths"`
	SortPaths   bool     `json:"sort_paths"`
	Like        []byte   `json:"like"`
	Hints       []byte   `json:"hints"`
	IsUpdate    bool     `json:"is_update"`
	AllowDirect bool     `json:"allow_direct"`
	// ItemColumn, if set, names the column that holds the items of sketches.
	ItemColumn string `json:"item_column"`
	// Flags are those of put that concern files, each as --name=value.
	Flags []string `json:"flags"`
}

// A readHeader is the first line of its output.
type readHeader struct {
	Notes        []string `json:"notes"`
	WriterSchema []byte   `json:"writer_schema"`
	// DirectFiles, if not empty, hold the table's rows, and the stream has none. The
	// caller decodes them itself, which saves copying them through a pipe.
	DirectFiles []formats.DirectFile `json:"direct_files"`
}

// readTrailer ends the output of a read that succeeded. An Arrow stream that is
// truncated between two batches would otherwise look complete.
const readTrailer = "complete\n"

// newRead is how the Python package reads files. It has no flags, so that no
// FLIGHTD_ variable changes the result, and it never connects to a server.
func newRead() *cobra.Command {
	return &cobra.Command{
		Use:    "read",
		Short:  "Convert the files that a JSON request on standard input names to an Arrow stream",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var request readRequest
			if err := json.UnmarshalRead(cmd.InOrStdin(), &request, json.RejectUnknownMembers(true)); err != nil {
				return fmt.Errorf("invalid request; the Python package and this executable must be of one release: %w", err)
			}
			err := request.execute(cmd)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, formats.ErrNoFiles) {
				return exitError{exitNotFound, err}
			}
			return err
		},
	}
}

func (r *readRequest) parseOptions() (opts formats.ReadOptions, err error) {
	var in input
	flags := &cobra.Command{}
	in.addFlags(flags)
	if err = flags.ParseFlags(r.Flags); err == nil {
		err = in.parseFlags()
	}
	opts = in.opts
	opts.PythonSyntax, opts.SortPaths = true, r.SortPaths
	opts.FillMissingColumns, opts.RequireKeys = !r.IsUpdate, r.IsUpdate
	if err == nil && len(r.Like) > 0 {
		opts.Like, err = formats.DecodeSchema(r.Like)
	}
	if err == nil && len(r.Hints) > 0 {
		opts.Hints, err = formats.DecodeSchema(r.Hints)
	}
	return opts, err
}

func (r *readRequest) execute(cmd *cobra.Command) error {
	opts, err := r.parseOptions()
	if err != nil {
		return err
	}
	if len(r.Paths) == 0 {
		return formats.ErrNoFiles
	}
	var header readHeader
	opts.Note = func(text string) { header.Notes = append(header.Notes, printable(text)) }
	paths := make([]string, len(r.Paths))
	for i, path := range r.Paths {
		if paths[i] = string(path); paths[i] == "-" { // a file, not standard input
			paths[i] = "./-"
		}
	}
	source, err := formats.OpenInput(cmd.Context(), paths, nil, opts)
	if err != nil {
		return err
	}
	defer source.Close()
	schema, records, err := source.Table()
	if err != nil {
		return err
	}
	header.WriterSchema = source.GetWriterSchema()
	if r.AllowDirect {
		header.DirectFiles = source.ListDirectFiles()
	}
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	_, _ = out.Write(append(encoded, '\n')) // Flush reports the error
	stream, err := formats.NewArrowStreamWriter(out, schema)
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		return err
	}
	if header.DirectFiles == nil {
		for rec, err := range records {
			if err == nil {
				err = stream.Write(trimItemColumn(rec, r.ItemColumn, source))
			}
			if err != nil {
				return err
			}
		}
	}
	if err := errors.Join(cmd.Context().Err(), stream.Close()); err != nil {
		return err
	}
	_, _ = io.WriteString(out, readTrailer)
	return out.Flush()
}
