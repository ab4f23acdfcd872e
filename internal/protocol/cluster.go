package protocol

// ClusterStatus answers cluster.status, cluster.repair and cluster.drain.
type ClusterStatus struct {
	Replicas int `json:"replicas"`
	Slots    int `json:"slots"`
	// Short slots have fewer owners that are live and not stale than Replicas;
	// unavailable ones, none.
	Short       int `json:"short"`
	Unavailable int `json:"unavailable"`
	// Stale and Damaged are the sums of the nodes', and Full counts nodes.
	Stale   int          `json:"stale"`
	Damaged int          `json:"damaged"`
	Full    int          `json:"full"`
	Nodes   []NodeStatus `json:"nodes"`
}

// NodeStatus describes one node of a cluster.
type NodeStatus struct {
	ID      string `json:"id"`
	URI     string `json:"uri"`
	Live    bool   `json:"live"`
	Drained bool   `json:"drained"`
	Slots   int    `json:"slots"`
	// Stale counts its slots whose sketches may lack writes, and Damaged its files and
	// shards that are damaged or missing and could not be healed.
	Stale   int  `json:"stale"`
	Damaged int  `json:"damaged"`
	Full    bool `json:"full"`
}

// Drain is the request of cluster.drain. Node is a URI or an id.
type Drain struct {
	Node string `json:"node"`
	Undo bool   `json:"undo,omitempty"`
}

// Recover is the request of cluster.recover. Force goes on without nodes that own slots.
type Recover struct {
	Force bool `json:"force,omitempty"`
}

// Recovered answers cluster.recover.
type Recovered struct {
	Datasets int `json:"datasets"`
	// Absent has the URIs of the nodes that did not answer.
	Absent []string `json:"absent"`
	// Diverged names the datasets that keep what was written on another line of history.
	Diverged []string `json:"diverged"`
	Lost     []Loss   `json:"lost"`
}

// Loss says what is out of reach of one dataset.
type Loss struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	What string `json:"what"`
}

// Abandon is the request of cluster.abandon. Slots defaults to all that are
// unavailable. Without Confirm, nothing changes.
type Abandon struct {
	Slots   []int `json:"slots,omitempty"`
	Confirm bool  `json:"confirm,omitempty"`
}

// Abandoned answers cluster.abandon.
type Abandoned struct {
	Slots []int  `json:"slots"`
	Lost  []Loss `json:"lost"`
	Done  bool   `json:"done"`
}

// NodeHeader marks a call from one node to another.
const NodeHeader = "flightd-node"
