package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

// A found is a file that a path stands for.
type found struct {
	path string
	size int64 // -1 for a pipe
}

// ErrNoFiles is returned for a directory or glob that has no shard.
var ErrNoFiles = fault.Invalid.Errorf("no file with data is there")

const (
	readWithLibrary = "whose files include rows that were deleted or replaced; read it with its own library and pass the result to Python's create_table"
	zarrStore       = "a Zarr store; load it from Python: flightd.connect().create_array(NAME, zarr.open(PATH))"
)

// notShards are folders that hold something else, by a path inside them.
var notShards = map[string]string{
	"_delta_log":               "a Delta table, " + readWithLibrary,
	".hoodie":                  "a Hudi table, " + readWithLibrary,
	"metadata/*.metadata.json": "an Iceberg table, " + readWithLibrary,
	"dataset_dict.json":        "a Hugging Face dataset of several splits; name the folder of one",
	"zarr.json":                zarrStore,
	".zarray":                  zarrStore,
	".zgroup":                  zarrStore,
}

// findShards returns the files that paths, folders and globs stand for, and the
// deepest folder that holds all that was named.
func findShards(paths []string, opts *ReadOptions) (files []found, base string, err error) {
	if opts.SortPaths {
		paths = slices.SortedFunc(slices.Values(paths), comparePaths)
	}
	named := map[string]string{}
	for _, path := range paths {
		some, folder, err := expand(path, opts)
		if err == nil && opts.Format == "" {
			err = checkOneFormat(some)
		}
		if err == nil {
			folder, err = filepath.Abs(folder)
		}
		if err != nil {
			return nil, "", blame(path, err)
		}
		for base = cmp.Or(base, folder); !strings.HasPrefix(folder+"/", strings.TrimSuffix(base, "/")+"/"); {
			base = filepath.Dir(base)
		}
		for _, f := range some {
			if f.size < 0 && len(paths) > 1 {
				return nil, "", fault.Invalid.Errorf("%s is a pipe, which cannot be one of several files", f.path)
			}
			meant, _ := filepath.Abs(f.path) // the working directory is known by now
			pair, isPair := megatronPair(f.path)
			if isPair {
				f = pair
			}
			absolute, _ := filepath.Abs(f.path)
			switch first, seen := named[absolute]; {
			case !seen:
				named[absolute], files = meant, append(files, f)
			case first == meant:
				return nil, "", fault.Invalid.Errorf("%s is named twice, so its rows would be loaded twice", f.path)
			}
		}
	}
	return files, base, nil
}

// megatronPair returns the index of a pair, given either file, with the size of
// the tokens.
func megatronPair(path string) (found, bool) {
	ext := filepath.Ext(path)
	if ext != ".idx" && ext != ".bin" {
		return found{}, false
	}
	prefix := strings.TrimSuffix(path, ext)
	bin, err := os.Stat(prefix + ".bin")
	if _, missing := os.Stat(prefix + ".idx"); err != nil || missing != nil {
		return found{}, false
	}
	return found{prefix + ".idx", bin.Size()}, true
}

// expand returns the files of one path in natural order, and the folder below
// which they were sought.
func expand(path string, opts *ReadOptions) (files []found, folder string, err error) {
	if path == "-" {
		return []found{{path, -1}}, ".", nil
	}
	w := walker{shards: map[string]int64{}, auxiliary: map[string]int64{}, skipped: map[string]bool{}, visited: map[string]bool{}}
	info, err := os.Stat(path)
	pair, isPrefix := megatronPair(path + ".idx")
	switch wild := strings.IndexAny(path, "*?["); {
	case err == nil && info.IsDir():
		folder, err = path, w.walk(path, nil)
	case err == nil && info.Mode().IsRegular():
		return []found{{path, info.Size()}}, filepath.Dir(path), nil
	case err == nil:
		return []found{{path, -1}}, filepath.Dir(path), nil
	case isPrefix:
		return []found{pair}, filepath.Dir(path), nil
	case wild >= 0:
		fixed := strings.LastIndexByte(path[:wild], '/') + 1
		folder = filepath.Clean(path[:fixed])
		err = w.walk(folder, strings.FieldsFunc(path[fixed:], func(r rune) bool { return r == '/' }))
	}
	w.resolveAuxiliaryFiles()
	if skipped := w.listSkippedPaths(); len(skipped) > 0 {
		opts.notef("skipped %s; to load such a path, pass it explicitly", strings.Join(skipped, ", "))
	}
	if err == nil && len(w.shards) == 0 {
		err = ErrNoFiles
	}
	for name, size := range w.shards {
		files = append(files, found{name, size})
	}
	slices.SortFunc(files, func(a, b found) int { return comparePaths(a.path, b.path) })
	return files, folder, err
}

// A walker classifies the paths below a directory.
type walker struct {
	shards, auxiliary map[string]int64 // sizes by path
	skipped           map[string]bool  // a directory's path ends with a slash
	visited           map[string]bool  // directories
}

// walk adds the shards below a folder whose paths start as pattern says.
func (w *walker) walk(folder string, pattern []string) error {
	w.visited[folder] = true
	for mark, what := range notShards {
		if marks, _ := fs.Glob(os.DirFS(folder), mark); len(marks) > 0 {
			return fault.Invalid.Errorf("%s is %s", folder, what)
		}
	}
	want, rest := "*", pattern
	switch {
	case len(pattern) == 0:
	case pattern[0] == "**":
		if err := w.walk(folder, pattern[1:]); err != nil {
			return err
		}
	default:
		want, rest = strings.ReplaceAll(pattern[0], "[!", "[^"), pattern[1:]
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(folder, entry.Name())
		if ok, err := filepath.Match(want, name); err != nil {
			return fault.Invalid.Errorf("%w", err)
		} else if !ok || name == ".git" {
			continue
		}
		info, err := os.Stat(path)
		isHidden := name[0] == '.' || name[0] == '_' && !strings.Contains(name, "=")
		switch {
		case err != nil && !isHidden && !metadataFile.MatchString(name):
			return err
		case err != nil: // a dangling link, such as an editor's lock
		case info.IsDir() && isHidden && name != want:
			w.skipped[path+"/"] = true
		case info.IsDir():
			if err := w.walk(path, rest); err != nil {
				return err
			}
		case len(rest) > 0:
		case !info.Mode().IsRegular():
			w.skipped[path] = true
		case info.Size() > 0:
			w.addFile(path, info.Size())
		}
	}
	return nil
}

func comparePaths(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "/"), strings.Split(b, "/"), compareNaturally)
}

var digitsOrNot = regexp.MustCompile(`[0-9]+|[^0-9]+`)

// compareNaturally puts part-2 before part-10.
func compareNaturally(a, b string) int {
	if a == b {
		return 0
	}
	return cmp.Or(slices.CompareFunc(digitsOrNot.FindAllString(a, -1), digitsOrNot.FindAllString(b, -1), func(x, y string) int {
		if !isDigit(x[0]) || !isDigit(y[0]) {
			return cmp.Compare(x, y)
		}
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}), cmp.Compare(a, b))
}

// checkOneFormat keeps a stray file in a folder from being loaded as a shard.
func checkOneFormat(files []found) error {
	for _, f := range files {
		if getInputFormat(f.path) != getInputFormat(files[0].path) {
			return fault.Invalid.Errorf("%s and %s are of different formats; name the shards with a quoted glob, such as 'FOLDER/**/*.parquet'", files[0].path, f.path)
		}
	}
	return nil
}

// label is what messages call a path.
func label(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// blame puts a path before an error that reading it gave.
func blame(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok && pathErr.Path == path {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", label(path), err)
}
