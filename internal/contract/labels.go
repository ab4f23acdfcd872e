package contract

import (
	"fmt"

	"github.com/flightd/flightd/internal/arrowipc"
)

// planFeature plans a field to which Hugging Face features may give a meaning that its
// type does not show: class names, or a kind of media.
func (p *Plan) planFeature(from, to *arrowipc.Field, at location) (step, error) {
	if p.inputFeatures == nil || at.key.ColumnID == 0 || from.IsList() || to.IsList() {
		return p.planType(from, to, at)
	}
	features := p.converter.getFeatures()
	inputFeature := p.inputFeatures.byName[at.column]
	input, known := findFeature(inputFeature, at.names), findFeature(features.byName[at.column], at.names)
	if have, want := input.getString("_type"), known.getString("_type"); to.Layout == arrowipc.Struct && have != "" && want != "" && have != want {
		return nil, fmt.Errorf("has the Hugging Face feature %.64s, and needs %.64s", have, want)
	}
	inputNames, names := getClassNames(input), getClassNames(known)
	if !from.IsInteger() {
		inputNames = nil
	}
	switch {
	case len(inputNames) > 0 && !to.IsInteger() && !p.converter.options.Cast:
		return p.planMismatch(to, fmt.Errorf("has class labels, and the type %.400s cannot keep their names", to)), nil
	case !to.IsInteger() || from.Layout == arrowipc.Null || len(inputNames)+len(names) == 0:
		return p.planType(from, to, at)
	case len(inputNames) == 0:
		return p.planClassIDs(from, to, at, len(names), nil)
	}
	merged, ids := mergeClassNames(names, inputNames)
	if len(merged) > len(names) {
		features.setClassNames(at.column, at.names, merged, inputFeature)
	}
	if ids == nil {
		return p.planType(from, to, at)
	}
	p.Rewrites = true
	return p.planClassIDs(from, to, at, len(ids), ids)
}

// planClassIDs checks that ids are below classCount, and maps them through newIDs unless
// that is nil. A negative id marks a value without a label, and is kept.
func (p *Plan) planClassIDs(from, to *arrowipc.Field, at location, classCount int, newIDs []int64) (step, error) {
	convert, err := p.planType(from, to, at)
	if err != nil {
		return nil, err
	}
	p.Checks = true
	return func(a *arrowipc.Array, masked mask) (_ *arrowipc.Array, err error) {
		if newIDs == nil {
			if a, err = convert.apply(a, masked); err != nil {
				return nil, err
			}
		}
		wide, err := convertNumbers(a, masked, int64Field, false)
		if err != nil {
			return nil, err
		}
		ids := arrowipc.Values[int64](wide) // a copy
		for i, id := range ids {
			switch {
			case id < 0 || masked.skips(wide, i):
			case id >= int64(classCount):
				return nil, fmt.Errorf("has the class id %d, and there are only %d class names", id, classCount)
			case newIDs != nil:
				ids[i] = newIDs[id]
			}
		}
		if newIDs == nil {
			return a, nil
		}
		return convertNumbers(wide, masked, to, false)
	}, nil
}
