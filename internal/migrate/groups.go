package migrate

import (
	"context"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"github.com/flightd/flightd/flight/client"
)

// Group is the datasets that must be copied in one commit: a single dataset, or the array
// that holds an xarray dataset's manifest and then the arrays of its variables.
type Group struct {
	// Name is the one that Datasets[0] gets on the target. The variables follow it.
	Name     string
	Datasets []client.Description
}

// ListTargetNames returns the name that each dataset gets on the target.
func (g Group) ListTargetNames() (names []string) {
	for _, d := range g.Datasets {
		names = append(names, g.Name+strings.TrimPrefix(d.Name, g.Datasets[0].Name))
	}
	return names
}

// ListGroups returns the groups of the named datasets of source, or of all.
func ListGroups(ctx context.Context, source *client.Client, names []string) (groups []Group, err error) {
	var selected []client.Description
	if len(names) == 0 {
		if selected, err = source.List(ctx); err != nil {
			return nil, err
		}
	}
	// A manifest sorts before its variables.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		d, err := source.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		selected = append(selected, d)
	}
	grouped := map[string]bool{}
	for _, d := range selected {
		if grouped[d.Name] {
			continue
		}
		g := Group{d.Name, []client.Description{d}}
		for _, name := range listVariables(d) {
			variable, err := source.Describe(ctx, name)
			if errors.Is(err, client.ErrNotFound) { // what is missing in the source stays missing
				continue
			} else if err != nil {
				return nil, err
			}
			g.Datasets, grouped[name] = append(g.Datasets, variable), true
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// listVariables returns the arrays that d lists, if it is the manifest of an xarray dataset.
func listVariables(d client.Description) (names []string) {
	var attrs struct {
		Manifest struct {
			Variables []struct {
				Name string `json:"name"`
			} `json:"variables"`
		} `json:"flightd.dataset"`
	}
	if d.ArrayFacts == nil || json.Unmarshal(d.Attrs, &attrs) != nil {
		return nil
	}
	for _, v := range attrs.Manifest.Variables {
		names = append(names, d.Name+"/"+v.Name)
	}
	return names
}

// listReplacedVariables returns the variables of the xarray dataset that g replaces on
// target, except for those that g has too.
func listReplacedVariables(ctx context.Context, target *client.Client, g Group) []string {
	// A dataset that is missing, corrupt or lost with its nodes lists none, and must not block
	// its restore. The import reports any other error.
	replaced, _ := target.Describe(ctx, g.Name)
	names := g.ListTargetNames()
	return slices.DeleteFunc(listVariables(replaced), func(name string) bool { return slices.Contains(names, name) })
}
