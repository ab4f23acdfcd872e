package crash

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/pmem"
)

var newFixture = flag.String("new-fixture", "", "write the present format to this new directory under testdata")

func digest(c contents) string { return fmt.Sprintf("%x", sha256.Sum256(must(json.Marshal(c)))) }

// Users have data like these directories. Add one with each new format, and
// never change or remove one.
func TestFixtures(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture))
	}
	lists := must(filepath.Glob("testdata/*.json"))
	if len(lists) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, list := range lists {
		t.Run(filepath.Base(list), func(t *testing.T) {
			data := readFiles(strings.TrimSuffix(list, ".json")).onDisk(t)
			ok(t, checkDir(must(pmem.Open(data, pmem.Options{ReadOnly: true}))))
			s, err := serve(must(pmem.Open(data, pmem.Options{})))
			ok(t, err)
			defer func() { ok(t, s.close()) }()
			a := newActors(1, 1)[0]
			a.prefix = "new/"
			for range 30 {
				ok(t, a.act(s.client))
			}
			ok(t, s.sweep())
			o, err := observe(s.client)
			ok(t, err)
			ok(t, a.settle(o))
			var want map[string]string
			ok(t, json.Unmarshal(must(os.ReadFile(list)), &want))
			for name := range want {
				if digest(o[name]) != want[name] {
					t.Errorf("%s reads differently", name)
				}
			}
		})
	}
}

func writeFixture(t *testing.T, dir string) {
	all, m := populate(t,
		func(a *actor) *step { return action("tag", request{"name": "table", "tag": "kept"}, a.model) },
		func(a *actor) *step { return a.editRows("table", deleteRows) },
		func(a *actor) *step { return a.changeArray("array", setLayouts) })
	ok(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	ok(t, os.Mkdir(dir, 0o755))
	for name, data := range all {
		if isLog(name) {
			data = data[:len(bytes.TrimRight(data, "\x00"))+64] // without most of the reserve
		}
		ok(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	digests := map[string]string{}
	for name, d := range m {
		digests[name] = digest(d.contents)
	}
	ok(t, os.WriteFile(dir+".json", append(must(json.MarshalIndent(digests, "", "  ")), '\n'), 0o644))
}
