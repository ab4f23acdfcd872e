package task

import (
	"context"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

// Nodes is a cluster, which runs calls as [Task.Read] and [Task.Write] describe.
type Nodes interface {
	Read(ctx context.Context, slot int, call Call, emit Emit) error
	Write(ctx context.Context, slot int, call Call) error
	Local(slot int) bool
	Locations(slot int) []string
}

// Router knows the tasks, and where the slots are.
type Router struct {
	nodes Nodes
	slots int
	tasks map[string]func(Request) (Call, error)
}

// NewRouter returns a router over some slots. Without nodes, this one owns them all.
func NewRouter(nodes Nodes, slots int) *Router {
	return &Router{nodes, slots, map[string]func(Request) (Call, error){}}
}

// Parse returns the call that another node asks for.
func (r *Router) Parse(request Request) (Call, error) {
	parse, ok := r.tasks[request.Name]
	if !ok {
		return nil, fault.Invalid.Errorf("unknown task %.64q", request.Name)
	}
	return parse(request)
}

// Alone reports whether there are no other nodes.
func (r *Router) Alone() bool { return r.nodes == nil }

// Local reports whether this node owns a slot.
func (r *Router) Local(slot int) bool { return r.Alone() || r.nodes.Local(slot) }

// Locations returns the URIs of a slot's owners, best first. One node has none.
func (r *Router) Locations(slot int) []string {
	if r.Alone() {
		return nil
	}
	return r.nodes.Locations(slot)
}

// NodeCount is the number of nodes that own slots.
func (r *Router) NodeCount() int {
	nodes := map[string]bool{}
	for slot := range r.slots {
		for _, uri := range r.Locations(slot) {
			nodes[uri] = true
		}
	}
	return max(len(nodes), 1)
}

// Groups returns the slots in sets that have the same owners. One task can serve a
// whole set, so that a node runs one task however many slots it has.
func (r *Router) Groups() (groups [][]int) {
	index := map[string]int{}
	for slot := range r.slots {
		owners := strings.Join(r.Locations(slot), " ")
		if _, ok := index[owners]; !ok {
			index[owners], groups = len(groups), append(groups, nil)
		}
		groups[index[owners]] = append(groups[index[owners]], slot)
	}
	return groups
}
