package formats

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// splitColumn tells apart the rows of a dataset's splits, such as train and test.
const splitColumn = "split"

var (
	splitKeyword = regexp.MustCompile(`^(?i:train(ing)?|test(ing)?|val(id(ation)?)?|eval(uation)?|dev)$`)
	// hubShardName is how the Hugging Face Hub names the shards of any split in data/.
	hubShardName = regexp.MustCompile(`^(.+)-\d{5}-of-\d{5}`)
	nameToken    = regexp.MustCompile(`\pL+`)
)

// findSplit returns the split that a file's name says, or else its innermost
// directory below base that is named like one, or else hiveNull.
func findSplit(base, path string) string {
	absolute, _ := filepath.Abs(path) // as base was made
	directory, name := filepath.Dir(absolute), filepath.Base(absolute)
	if match := hubShardName.FindStringSubmatch(name); match != nil && filepath.Base(directory) == "data" && match[1] != "data" {
		return match[1]
	}
	candidates := strings.Split(strings.TrimPrefix(directory, base), "/")
	slices.Reverse(candidates)
	candidates = append(nameToken.FindAllString(name, -1), candidates...)
	if i := slices.IndexFunc(candidates, splitKeyword.MatchString); i >= 0 {
		return candidates[i]
	}
	return hiveNull
}

// addSplitKey makes the split a partition column, if the shards are of several
// splits or the table has that column.
func (in *Input) addSplitKey(base string) {
	if slices.Contains(in.keys, splitColumn) {
		return
	}
	splits, names := make([]string, len(in.shards)), []string{}
	for i, s := range in.shards {
		if splits[i] = findSplit(base, s.path); splits[i] != hiveNull && !slices.Contains(names, splits[i]) {
			names = append(names, splits[i])
		}
	}
	if t := typeIn(in.opts.Like, splitColumn); t != nil && isText(valueType(t)) {
		if name := filepath.Base(base); len(names) == 0 && splitKeyword.MatchString(name) {
			splits = slices.Repeat([]string{name}, len(splits))
		} else if len(names) == 0 {
			return
		}
	} else if len(names) < 2 {
		return
	} else if in.opts.hasFixedColumns() {
		if in.opts.Like != nil && t == nil {
			in.opts.notef("the files are of the splits %.200q, which the table has no column %q for", strings.Join(names, ", "), splitColumn)
		}
		return
	}
	in.keys = append(in.keys, splitColumn)
	for i, s := range in.shards {
		s.partition = append(s.partition, splits[i])
	}
}
