package store

import (
	"os"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// openFollower returns a store over the directory of writer, without a lock.
func openFollower(t *testing.T, writer *Store) *Store {
	return openStore(t, must(pmem.Open(writer.dir.Path(""), pmem.Options{ReadOnly: true, NoLock: true})), time.Minute)
}

func TestAFollowerKeepsOnlyTaggedSnapshotsThroughTheWritersSweep(t *testing.T) {
	ctx := t.Context()
	writer := openStore(t, must(pmem.Open(t.TempDir(), pmem.Options{})), time.Nanosecond)
	follower := openFollower(t, writer)
	must(write(t, writer, Update{Name: "t"}, 0, "old"))
	if err := writer.Tag(ctx, Ref{Name: "t"}, "kept", false); err != nil {
		t.Fatal(err)
	}
	// The newest root has version 1 too, but in a file that no tag keeps.
	must(write(t, writer, Update{Name: "t", Mode: Rearrange}, 0, "old"))
	newest := must(follower.Open(ctx, Ref{Name: "t"}))
	tagged := []*Snapshot{must(follower.Open(ctx, Ref{Name: "t", Tag: "kept"})), must(follower.Open(ctx, Ref{Name: "t", Version: 1}))}
	must(write(t, writer, Update{Name: "t", Mode: Rearrange}, 0, "old"))
	sweepAndCount(t, writer)

	for _, snap := range tagged {
		if actual := texts(t, follower, snap); len(actual) != 1 || actual[0] != "old" {
			t.Fatalf("the tagged version holds %q", actual)
		}
	}
	for part := range newest.Parts() {
		_, err := follower.Segment(ctx, part.File)
		expectClass(t, err, fault.Unavailable)
	}
	expect(t, follower, Ref{Name: "t"}, "old")
}

func TestAFileThatIsMissingWithoutAWriterIsCorruption(t *testing.T) {
	writer := openStore(t, must(pmem.Open(t.TempDir(), pmem.Options{})), time.Minute)
	must(write(t, writer, Update{Name: "t"}, 0, "text"))
	file := must(ListFiles(writer.dir))[0]
	if err := os.Remove(writer.dir.Path(file.String())); err != nil {
		t.Fatal(err)
	}
	_, err := openFollower(t, writer).Segment(t.Context(), file)
	expectClass(t, err, fault.Corrupt)
}
