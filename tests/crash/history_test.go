package crash

import (
	"slices"
	"testing"

	"github.com/flightd/flightd/internal/protocol"
)

// The model has the version that carries modelTag as a dataset of its own, under the
// table's name plus tagSuffix.
const modelTag, tagSuffix = "model", " (tagged)"

func TestPowerLossKeepsTagsAndImportsWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("the simulated disk is the same everywhere")
	}
	checked := map[string]int{}
	for _, seed := range []uint64{0, 3, 5} {
		err := simulate(seed, 150, checked, nil, appendRows, deleteRows, updateRows, tagTable, rewriteRows, rewriteRows, copyDataset, copyDataset, addItems, writeBoxes)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if checked["in an import"] == 0 || checked["in a purge of tags"] == 0 {
		t.Errorf("the power never failed in an import, or in a purge of tags: %v", checked)
	}
}

func (a *actor) tagTable(name string) *step {
	d, exists := a.model[name]
	if !exists {
		return nil
	}
	return action("tag", request{"name": name, "tag": modelTag, "overwrite": true}, a.model.with(name+tagSuffix, d))
}

// copyDataset exports a dataset and imports it over a copy, tag included.
func (a *actor) copyDataset() *step {
	name := a.prefix + []string{"table", "array", "sketches"}[a.rand.IntN(3)]
	d, exists := a.model[name]
	if !exists {
		return nil
	}
	target := name + " copy"
	after := a.model.with(target, d)
	if tagged, isTagged := a.model[name+tagSuffix]; isTagged {
		after = after.with(target+tagSuffix, tagged)
	}
	return &step{what: "import " + target, after: after, run: func(c *client) error {
		export, err := c.get(protocol.ExportOp, request{"names": []string{name}})
		if err != nil {
			return err
		}
		return c.exchange(protocol.ImportOp, request{"names": []string{target}, "overwrite": true, "force": true}, export...)
	}}
}

// observeTag adds the version of a table that has modelTag to o, if there is one.
func (o observation) observeTag(c *client, name string) error {
	var page protocol.Versions
	err := c.action("versions", request{"name": name}, &page)
	if slices.ContainsFunc(page.Versions, func(v protocol.Version) bool { return slices.Contains(v.Tags, modelTag) }) {
		o[name+tagSuffix], err = read(c, name, "table", request{"tag": modelTag})
	}
	return err
}
