package formats

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// metadataFile matches what writers and file managers leave beside shards, which never holds rows.
	metadataFile = regexp.MustCompile(`^_(SUCCESS|metadata|common_metadata|(started|committed)_\w+)$|^\._|^\.(DS_Store|git\w*)$|` +
		`\.(crc|md)$|_\$folder\$$|^dataset_infos?\.json$|^(README|LICENSE)(-[^.]*)?(\.(txt|rst))?$`)
	// auxiliaryFile matches names that are usually metadata, and are shards if they have the shards' extension.
	auxiliaryFile = regexp.MustCompile(`^(_|README|LICENSE)|^state\.json$`)
	// datasetCacheFile matches the cached results of Hugging Face's map and filter.
	datasetCacheFile = regexp.MustCompile(`^cache-.*\.arrow$`)
)

// addFile records a regular file that is not empty as a shard, as auxiliary or as skipped.
func (w *walker) addFile(path string, size int64) {
	isInSavedDataset := func() bool {
		_, err := os.Stat(filepath.Join(filepath.Dir(path), "dataset_info.json"))
		return err == nil
	}
	switch name := filepath.Base(path); {
	case metadataFile.MatchString(name), name == "state.json" && isInSavedDataset():
	case name[0] == '.', datasetCacheFile.MatchString(name) && isInSavedDataset():
		w.skipped[path] = true
	case auxiliaryFile.MatchString(name):
		w.auxiliary[path] = size
	default:
		w.shards[path] = size
	}
}

// resolveAuxiliaryFiles makes shards of the auxiliary files that have a shard's
// extension or, if there is no shard, that of a known format. It skips the others.
func (w *walker) resolveAuxiliaryFiles() {
	extensions := map[string]bool{}
	for path := range w.shards {
		extensions[getInputExtension(path)] = true
	}
	for path, size := range w.auxiliary {
		if extensions[getInputExtension(path)] || len(extensions) == 0 && getInputFormat(path) != "" {
			w.shards[path] = size
		} else {
			w.skipped[path] = true
		}
	}
}

// listSkippedPaths returns the skipped paths that may hold rows, in order.
func (w *walker) listSkippedPaths() []string {
	// With **, a directory that one part of the pattern skips may be named by another.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.skipped)), func(path string) bool {
		return strings.HasSuffix(path, "/") && w.visited[strings.TrimSuffix(path, "/")]
	})
}
