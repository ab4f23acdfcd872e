package backup

import (
	"cmp"
	"os"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// maxHave keeps the request within protocol.MaxRequest.
const maxHave = 60_000

// Have returns the segments of an earlier backup that a new one need not fetch: the sound
// ones, and of very many, the largest.
func Have(base *pmem.Dir) ([]string, error) {
	if _, err := store.ClusterOf(base); err != nil {
		return nil, fault.Invalid.Errorf("%s is not a finished backup: %w", base.Path(""), err)
	}
	files, err := store.ListFiles(base)
	var names []string
	sizes := map[string]int64{}
	for _, f := range files {
		if info, err := os.Stat(base.Path(f.String())); err == nil && segment.Check(base, f.String()) == nil {
			names, sizes[f.String()] = append(names, f.String()), info.Size()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	return names[:min(len(names), maxHave)], err
}

// inherit takes the current file from the earlier backup. Segments never change, so the
// two share it if their filesystem can.
func (c *copier) inherit() (err error) {
	if _, isSegment := store.ParseFile(c.name); !isSegment || c.base == nil {
		return errNotABackup
	}
	if os.Link(c.base.Path(c.name), c.dir.Path(c.name)) == nil {
		c.created = append(c.created, c.name)
		return nil
	}
	m, err := c.base.Map(c.name)
	if err != nil {
		return err
	}
	defer m.Release()
	return c.create(c.name, m.Bytes())
}
