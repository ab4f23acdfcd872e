package structure

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/flightd/flightd/"

// layers lists every package, from the top. Each imports only from later lines.
var layers = [][]string{
	{"cmd/flightd", "internal/pmem/pmemtest"},
	{"internal/daemon", "cmd/flightd/internal/formats", "internal/migrate", "internal/check", "internal/backup"},
	{"flight", "flight/client", "internal/cluster"},
	{"internal/server"},
	{"internal/service"},
	{"internal/access", "internal/attach"},
	{"internal/wire"},
	{"internal/engine/graphs"},
	{"internal/engine/tables", "internal/engine/sketches", "internal/engine/arrays"},
	{"internal/engine", "internal/mount"},
	{"internal/store/table", "internal/store/sketch", "internal/store/array"},
	{"internal/store", "internal/cells", "hll/anf"},
	{"internal/catalog", "internal/segment", "transform", "hll"},
	{"varlen", "internal/filter"},
	{"internal/budget", "internal/task", "internal/wal", "internal/work", "internal/hllcore", "internal/protocol", "internal/expr", "internal/contract"},
	{"internal/arrowipc", "internal/crc", "internal/pmem", "internal/registers", "transform/internal/kernel", "layout", "internal/version"},
	{"internal/fault", "internal/gen/flight"},
}

// strangers are what a package must not link, even through another.
var strangers = map[string][]string{
	"flight":                 {"github.com/apache/arrow/go/v15/arrow/flight", "go.etcd.io/", "github.com/apache/arrow/go/v15/parquet", "github.com/parquet-go/", "github.com/prometheus/"},
	"flight/client":          {"github.com/apache/arrow/go/v15/arrow/flight", module + "internal/store", "go.etcd.io/"},
	"internal/engine/graphs": {"google.golang.org/grpc"},
	"varlen":                 {"google.golang.org/grpc"},
}

func goList(t *testing.T, format string, flags ...string) map[string][]string {
	args := slices.Concat([]string{"list", "-f", "{{.ImportPath}} " + format}, flags, []string{module + "..."})
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if name := strings.TrimPrefix(fields[0], module); !strings.HasPrefix(name, "tests/") && !strings.HasPrefix(name, "examples/") {
			packages[name] = fields[1:]
		}
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	layer := func(name string) int {
		return slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) })
	}
	for name, imports := range goList(t, `{{join .Imports " "}}`) {
		if layer(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, path := range imports {
			if imported, ours := strings.CutPrefix(path, module); ours && layer(imported) <= layer(name) {
				t.Errorf("%s imports %s, which is not below it", name, imported)
			}
		}
	}
}

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	dependencies := goList(t, `{{join .Deps " "}}`)
	for name, prefixes := range strangers {
		for _, path := range dependencies[name] {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("%s links %s", name, path)
			}
		}
	}
}
