package daemon

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/cluster"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/store"
)

// join finds the cluster.
func (d *Daemon) join(dir *pmem.Dir, local *store.Store) (_ server.Cluster, err error) {
	d.node, err = cluster.Connect(context.Background(), d.config.Cluster, dir, local)
	return d.node, err
}

// prepareCluster has this node call others as it expects to be called: with its
// own certificate and credentials.
func (c *Config) prepareCluster(policy *access.Policy) error {
	c.Cluster.Advertise, c.Cluster.Logger = c.Advertise, c.Logger
	secure, err := access.ClientTLS(cmp.Or(c.TLSPeerCA, c.TLSClientCA), c.TLSCert, c.TLSKey, c.Logger)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.Cluster.Etcd, func(url string) bool { return strings.Contains(url, "https://") }) {
		c.Cluster.EtcdTLS = secure
	}
	transport := insecure.NewCredentials()
	if c.TLSCert != "" {
		transport = credentials.NewTLS(secure)
	}
	c.Cluster.Dial = []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if policy != nil {
		c.Cluster.Dial = append(c.Cluster.Dial, grpc.WithPerRPCCredentials(policy.Peer()))
	}
	return nil
}

func addClusterGauges(gauge func(name, help string, value func() float64), node *cluster.Node) {
	gauge("flightd_cluster_halted", "1 while this node waits for flightd cluster recover.", func() float64 {
		if node.Halted() {
			return 1
		}
		return 0
	})
	add := func(name, help string, count func(protocol.ClusterStatus) int) {
		gauge("flightd_cluster_"+name, help+" NaN while this node is out of touch.", func() float64 {
			if !node.InTouch() {
				return math.NaN()
			}
			return float64(count(node.LastStatus()))
		})
	}
	add("short_slots", "Slots with fewer sound copies than replicas.", func(s protocol.ClusterStatus) int { return s.Short })
	add("unavailable_slots", "Slots with no sound copy.", func(s protocol.ClusterStatus) int { return s.Unavailable })
	add("stale_copies", "Copies of slots whose sketches may lack writes.", func(s protocol.ClusterStatus) int { return s.Stale })
	add("damaged_copies", "Files and shards that could not be healed.", func(s protocol.ClusterStatus) int { return s.Damaged })
	add("full_nodes", "Live nodes that cannot write.", func(s protocol.ClusterStatus) int { return s.Full })
}
