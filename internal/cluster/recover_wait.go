package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

// recoveryStallTimeout is how long a recovery waits without progress. It only ends the
// wait: a loss is always deduced from the nodes' positions, never from a timeout.
const recoveryStallTimeout = 2 * time.Minute

// replicaSurvey classifies the sketch replicas of a cluster whose catalog was rebuilt.
type replicaSurvey struct {
	// catchingUp counts the replicas that are stale, or still reported as stale, and
	// that will become current without an operator.
	catchingUp int
	// undecidedSlots counts the slots whose only usable replicas are still stale.
	undecidedSlots int
	// lostSlots have no replica that is current or can become so.
	lostSlots []int
}

// surveyReplicas classifies each slot. states has the reply of every live node.
func (v *view) surveyReplicas(states map[string][]slotState) (survey replicaSurvey) {
	for slot := range v.Slots {
		var current, recoverable bool
		for _, node := range v.owners(slot) {
			switch state := states[node]; {
			case state == nil:
			case !state[slot].Stale:
				if current = true; !v.sound(node, slot) {
					survey.catchingUp++
				}
			default:
				needed, source, err := v.neededPosition(slot, node, states)
				if err == nil && (source != "" || state[slot].At.compare(needed) >= 0) {
					recoverable = true
					survey.catchingUp++
				}
			}
		}
		if !current && recoverable {
			survey.undecidedSlots++
		} else if !current {
			survey.lostSlots = append(survey.lostSlots, slot)
		}
	}
	return survey
}

// surveyCluster queries every live node. It fails as UNAVAILABLE unless all participants
// in the recovery are among them, since a node that is late may hold what is missing on the others.
func (n *Node) surveyCluster(ctx context.Context, participants []string) (*view, replicaSurvey, error) {
	v, err := n.refresh(ctx)
	if err != nil {
		return nil, replicaSurvey{}, err
	}
	states, failures := n.queryAll[[]slotState](ctx, v, opPositions, n.grace())
	for node, failure := range failures {
		return nil, replicaSurvey{}, fault.Unavailable.Errorf("node %s did not report its replicas: %s", v.Nodes[node].URI, failure.Error())
	}
	for _, node := range participants {
		if entry, known := v.Nodes[node]; known && !v.alive(node) || node == n.id && !n.leased() {
			return nil, replicaSurvey{}, fault.Unavailable.Errorf("node %s has not rejoined the cluster", entry.URI)
		}
	}
	return v, v.surveyReplicas(states), nil
}

// awaitRecovery waits for the participants to rejoin and for their replicas to catch
// up, and then fills in result.Datasets and result.Lost.
func (n *Node) awaitRecovery(ctx context.Context, participants []string, result *protocol.Recovered) error {
	var fewestCatchingUp int
	surveyed, lastProgress := false, time.Now()
	for {
		v, survey, err := n.surveyCluster(ctx, participants)
		if err == nil && (!surveyed || survey.catchingUp < fewestCatchingUp) {
			surveyed, fewestCatchingUp, lastProgress = true, survey.catchingUp, time.Now()
			n.config.Logger.Info("recovery progress", "stale_replicas", survey.catchingUp)
		}
		stalled := time.Since(lastProgress) > max(recoveryStallTimeout, 2*n.grace())
		switch {
		case err != nil:
		case survey.catchingUp == 0, stalled && survey.undecidedSlots == 0:
			if err = n.reportLosses(ctx, v, survey.lostSlots, result); err == nil {
				return nil
			}
		default:
			err = fault.Unavailable.Errorf("the sketch replicas of %d slots are still stale", survey.undecidedSlots)
		}
		if stalled || !errors.Is(err, fault.Unavailable) || n.Halted() {
			return fmt.Errorf("%w; the catalog is recovered, but the check for losses did not finish: see flightd cluster status", err)
		}
		if !sleep(ctx, n.config.Lease/20) {
			return context.Cause(ctx)
		}
	}
}

func (n *Node) reportLosses(ctx context.Context, v *view, lostSlots []int, result *protocol.Recovered) error {
	datasets, err := n.engine.Store.List(ctx)
	if err != nil {
		return err
	}
	result.Datasets = len(datasets)
	result.Lost, err = n.losses(ctx, v, lostSlots)
	return err
}
