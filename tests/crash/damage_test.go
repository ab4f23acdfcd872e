package crash

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/check"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
)

// files is the contents of a data directory.
type files map[string][]byte

// populate returns a swept directory with every kind of file in it, and its model.
func populate(t *testing.T, more ...func(*actor) *step) (files, model) {
	sim := pmemtest.NewSimulator(pmemtest.Pages)
	s, err := serve(sim.Open(pmem.Options{}))
	ok(t, err)
	a := newActors(7, 1)[0]
	do := func(times int, choose func() *step) {
		for range times {
			a.pending = choose()
			ok(t, a.pending.run(s.client))
			a.acknowledge()
		}
	}
	do(10, func() *step { return a.putTable("table", "append", false) })
	for _, m := range []move{indexRows, deleteRows, updateRows, upsertRows} {
		do(1, func() *step { return a.editRows("table", m) })
	}
	do(6, func() *step { return a.editColumns(alteredName) })
	do(1, func() *step { return a.anf("table") })
	do(6, func() *step { return a.changeSketches("sketches", addMany) })
	do(4, func() *step { return a.changeSketches(pagesName, addMany) })
	ok(t, s.Sketches.Checkpoint(t.Context()))
	for _, m := range []move{deleteKeys, mergeSketches, addItems} { // a log with a record of each kind
		do(1, func() *step { return a.changeSketches("sketches", m) })
		do(1, func() *step { return a.changeSketches(pagesName, m) })
	}
	for i, name := range []string{"array", "another array"} {
		do(1, func() *step { return a.createArray(name, 30+i) }) // one is compressed
		do(3, func() *step { return a.changeArray(name, writeBoxes) })
	}
	// This one has more chunks than a root record can list.
	do(1, func() *step {
		one := request{"name": "array"}
		r := request{"left": one, "right": one, "fn": "maximum", "chunks": []int{3, 4}, "out": request{"name": "fine array"}}
		return exchange("array.join", r, a.model.with("fine array", a.model["array"]))
	})
	for _, choose := range more {
		do(1, func() *step { return choose(a) })
	}
	ok(t, errors.Join(s.sweep(), s.close()))

	all, dir := files{}, sim.Open(pmem.Options{})
	for _, name := range must(dir.List()) {
		m := must(dir.Map(name))
		all[name] = bytes.Clone(m.Bytes())
		m.Release()
	}
	ok(t, sim.Close())
	return all, a.model
}

func (f files) simulated(t *testing.T) *pmemtest.Simulator {
	sim := pmemtest.NewSimulator(pmemtest.Pages)
	for name, data := range f {
		w := must(sim.Open(pmem.Options{}).Create(name))
		ok(t, errors.Join(w.WriteAt(0, data), w.Close()))
	}
	return sim
}

func (f files) onDisk(t *testing.T) string {
	dir := t.TempDir()
	for name, data := range f {
		ok(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func readFiles(dir string) files {
	all := files{}
	for _, entry := range must(os.ReadDir(dir)) {
		all[entry.Name()] = must(os.ReadFile(filepath.Join(dir, entry.Name())))
	}
	return all
}

func (f files) equal(other files) bool { return maps.EqualFunc(f, other, bytes.Equal) }

func isLog(name string) bool { return sketch.IsLog(name) || name == catalog.FileName }

func TestDamageIsReportedAndNeverServed(t *testing.T) {
	sound, want := populate(t)
	r, cases := rand.New(rand.NewPCG(*firstSeed, 0)), 0
	for _, file := range slices.Sorted(maps.Keys(sound)) {
		data := sound[file]
		used := len(data)
		if isLog(file) {
			used = len(bytes.TrimRight(data, "\x00"))
		}
		at := r.IntN(used)
		flipped := bytes.Clone(data)
		flipped[at] ^= 1 << r.IntN(8)
		for how, damaged := range map[string][]byte{fmt.Sprint("flipped at ", at): flipped, fmt.Sprint("cut at ", at): data[:at], "removed": nil} {
			all := maps.Clone(sound)
			if all[file] = damaged; how == "removed" {
				delete(all, file)
			}
			sim := all.simulated(t)
			if err := errors.Join(expectDamage(sim, file, want), sim.Close()); err != nil {
				t.Errorf("%s %s: %v", file, how, err)
			}
			cases++
		}
	}
	t.Logf("%d cases in %d files", cases, len(sound))
}

func expectDamage(sim *pmemtest.Simulator, file string, want model) (err error) {
	datasets, checkErr := check.Dir(context.Background(), sim.Open(pmem.Options{ReadOnly: true}), func(int64) {})
	s, err := serve(sim.Open(pmem.Options{}))
	if err != nil {
		// Only the two files that all datasets depend on may keep the server down.
		if file != catalog.FileName && file != store.FormatFile || !strings.Contains(err.Error(), file) || checkErr == nil {
			return fmt.Errorf("the server gave %w, and the check %w", err, checkErr)
		}
		return nil
	}
	defer func() { err = errors.Join(err, checkErr, s.close()) }()
	_ = s.sweep() // may fail, but must remove nothing that is in use

	var listing protocol.Listing
	if err := s.action("list", request{}, &listing); err != nil || len(listing.Datasets) != len(want) {
		return fmt.Errorf("listed %d of %d datasets: %w", len(listing.Datasets), len(want), err)
	}
	datasets = slices.DeleteFunc(datasets, func(d *check.Dataset) bool { return len(d.Damage) == 0 })
	// A log's seals and the format file's spaces hold no data.
	if len(datasets) != 1 && (len(datasets) > 1 || !isLog(file) && file != store.FormatFile) {
		return fmt.Errorf("the check found %d damaged datasets", len(datasets))
	}
	for _, d := range listing.Datasets {
		damaged := len(datasets) == 1 && datasets[0].Name == d.Name
		switch got, err := read(s.client, d.Name, d.Kind, nil); {
		case err == nil && !slices.Equal(got, want[d.Name].contents):
			return fmt.Errorf("%s was served wrong", d.Name)
		case err != nil && (!damaged || status.Code(err) != codes.Internal ||
			!strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), fmt.Sprintf("%q", d.Name))):
			return fmt.Errorf("reading %s: %w", d.Name, err)
		}
	}
	if len(datasets) == 0 {
		return nil
	}
	d := datasets[0]
	if !strings.Contains(d.Damage[0], file) {
		return fmt.Errorf("the check says %q", d.Damage)
	}
	// Dropping what is damaged makes the directory sound again.
	return errors.Join(s.action("drop", request{"name": d.Name}, nil), s.sweep(), checkDir(sim.Open(pmem.Options{ReadOnly: true})))
}

func TestTruncationUnderARunningServer(t *testing.T) {
	all, want := populate(t)
	data := all.onDisk(t)
	p := start(t, data)
	ok(t, settle(p.client, []*actor{{model: want}}))
	for name := range all {
		if _, isSegment := store.ParseFile(name); isSegment {
			ok(t, os.Truncate(filepath.Join(data, name), 0))
		}
	}
	for name, kind := range map[string]string{"table": "table", "sketches": "sketches", "array": "array"} {
		if _, err := read(p.client, name, kind, nil); status.Code(err) != codes.Internal || !strings.Contains(err.Error(), "truncated") {
			t.Errorf("reading %s: %v", name, err)
		}
	}
	if err := p.action("table.map", request{"name": "table", "layers": true}, nil); status.Code(err) != codes.Internal {
		t.Errorf("table.map: %v", err)
	}
	a := newActors(1, 1)[0]
	ok(t, a.putTable("new", "create", false).run(p.client))
}

func TestCheckAndBackupCommands(t *testing.T) {
	all, _ := populate(t)
	data := all.onDisk(t)
	expectExit(t, 0, []string{"no damage", "sketches", "another array"}, "check", "--data", data)
	expectExit(t, 1, []string{"no such file"}, "check", "--data", filepath.Join(data, "missing"))
	expectExit(t, 1, []string{"not a data directory"}, "check", "--data", t.TempDir())
	if !readFiles(data).equal(all) {
		t.Fatal("the check changed the directory")
	}

	p := start(t, data)
	expectExit(t, 1, []string{"in use"}, "check", "--data", data)
	var mapping protocol.TableMapping
	ok(t, p.action("table.map", request{"name": "table", "layers": true}, &mapping))
	file := must(os.OpenFile(mapping.Parts[0].Path, os.O_WRONLY, 0))
	must(file.WriteAt([]byte("rot"), mapping.Parts[0].Size/2))
	ok(t, file.Close())
	mentions := []string{"DAMAGED  table     table\n", "ok       array     array\n", filepath.Base(file.Name()), "damage in 1 of"}
	expectExit(t, 1, mentions, "backup", "--server", p.address, t.TempDir())
	p.kill()
	expectExit(t, 1, mentions, "check", "--data", data)
	expectExit(t, 1, []string{`{"name":"table","kind":"table"`, `"damage":["segment `}, "check", "--json", "--data", data)
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	all, _ := populate(t)
	all[store.FormatFile] = []byte(`{"flightd_format": 1000, "other": []}`)
	all[catalog.FileName+".new"] = []byte("which this release would clear away")
	data := all.onDisk(t)
	before := must(os.Stat(data)).ModTime()
	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"check"}} {
		if out, code := flightd(t, append(args, "--data", data)...); code == 0 || !strings.Contains(out, "format 1000") {
			t.Errorf("%s exited with %d: %s", args[0], code, out)
		}
	}
	if !readFiles(data).equal(all) || !must(os.Stat(data)).ModTime().Equal(before) {
		t.Fatal("the directory was changed")
	}
}
