package access

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

// Rights are what a credential may do. Nil has them all.
type Rights struct {
	read, write names
	// node marks the credential that nodes present to each other.
	node bool
}

// names is a set of dataset names.
type names struct {
	all      bool
	patterns []*regexp.Regexp
}

func (n names) has(name string) bool {
	return n.all || slices.ContainsFunc(n.patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
}

// add takes patterns that commas separate. In them * stands for any text, and %XX for a byte.
func (n *names) add(patterns string) (ok bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pieces := strings.Split(pattern, "*")
		for i, piece := range pieces {
			text, err := url.PathUnescape(piece)
			if err != nil {
				return false
			}
			pieces[i] = regexp.QuoteMeta(text)
		}
		compiled, err := regexp.Compile("^" + strings.Join(pieces, ".*") + "$")
		if err != nil || pattern == "" {
			return false
		}
		n.all, n.patterns = n.all || pattern == "*", append(n.patterns, compiled)
	}
	return true
}

// parseRights reads "node", or grants such as "read" and "write=PATTERNS" that semicolons separate.
func parseRights(text string) (r Rights, ok bool) {
	if r.node = text == "node"; r.node {
		text = "write"
	}
	for grant := range strings.SplitSeq(text, ";") {
		role, patterns, limited := strings.Cut(grant, "=")
		if !limited {
			patterns = "*"
		}
		if role != "read" && role != "write" || !r.read.add(patterns) || role == "write" && !r.write.add(patterns) {
			return r, false
		}
	}
	return r, true
}

func (r *Rights) names(write bool) (names, string) {
	if write {
		return r.write, "write"
	}
	return r.read, "read"
}

// Some fails unless r may read, or write, at least some dataset.
func (r *Rights) Some(write bool) error {
	if r != nil && write && len(r.write.patterns) == 0 {
		return fault.Denied.Errorf("these credentials may only read, and this operation writes")
	}
	return nil
}

// Allow fails unless r may read, or write, the dataset with this name.
func (r *Rights) Allow(name string, write bool) error {
	if err := r.Some(write); err != nil || r == nil {
		return err
	}
	if allowed, verb := r.names(write); !allowed.has(name) {
		return fault.Denied.Errorf("these credentials may not %s the dataset %.300q", verb, name)
	}
	return nil
}

// All fails unless r may read, or write, every dataset.
func (r *Rights) All(write bool) error {
	if err := r.Some(write); err != nil || r == nil {
		return err
	}
	if allowed, verb := r.names(write); !allowed.all {
		return fault.Denied.Errorf("these credentials may %s only some datasets, and this operation needs all of them", verb)
	}
	return nil
}
