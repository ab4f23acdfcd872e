package structure

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add new exports to api.txt")

func TestPublicAPIIsAsRecorded(t *testing.T) {
	data, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	recorded, current := slices.Collect(strings.Lines(string(data))), publicAPI(t)
	for _, line := range recorded {
		if !slices.Contains(current, line) {
			t.Errorf("this breaks a released API: %s", line)
		}
	}
	for _, line := range current {
		if strings.Contains(line, "internal/") {
			t.Errorf("an export names an internal type: %s", line)
		} else if !*record && !slices.Contains(recorded, line) {
			t.Errorf("a new export is a promise; if it is meant, run this test with -record: %s", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile("api.txt", []byte(strings.Join(current, "")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// publicAPI has a line for each export, field and method, as the compiler sees it.
func publicAPI(t *testing.T) (lines []string) {
	exports := goList(t, "{{.Export}}", "-export", "-deps")
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[strings.TrimPrefix(path, module)][0])
	})
	for _, name := range slices.Concat(layers...) {
		if strings.Contains(name, "internal/") || strings.HasPrefix(name, "cmd/") {
			continue
		}
		pkg, err := compiled.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, identifier := range pkg.Scope().Names() {
			for _, line := range describe(pkg.Scope().Lookup(identifier)) {
				lines = append(lines, name+": "+strings.ReplaceAll(line, module, "")+"\n")
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// Callers do not depend on the names in a signature, or on the brackets that a
// named result needs.
var (
	parameterName = regexp.MustCompile(`([(]|, )[a-z_#]\w* `)
	singleResult  = regexp.MustCompile(`\) \(([^,()]+)\)`)
)

func describe(object types.Object) (lines []string) {
	if !object.Exported() {
		return nil
	}
	spell := func(t types.Type) string {
		text := parameterName.ReplaceAllString(types.TypeString(t, types.RelativeTo(object.Pkg())), "$1")
		return singleResult.ReplaceAllString(text, ") $1")
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), spell(object.Type()), object.Val())}
	case *types.Var, *types.Func:
		return []string{object.Name() + " " + spell(object.Type())}
	}
	t := types.Unalias(object.Type())
	if fields, ok := t.Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+spell(t)+" struct")
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s %s", object.Name(), field.Name(), spell(field.Type())))
			}
		}
	} else if methods, ok := t.Underlying().(*types.Interface); ok && methods.NumMethods() > 0 && !methods.Method(methods.NumMethods()-1).Exported() {
		lines = append(lines, "type "+spell(t)+" sealed interface")
	} else {
		lines = append(lines, "type "+spell(t)+" "+spell(t.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s %s", object.Name(), method.Obj().Name(), spell(method.Type())))
		}
	}
	return lines
}
