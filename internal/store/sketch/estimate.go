package sketch

import "slices"

// longChain is the links at which a reader folds a chain for those after it.
const longChain = 128

// long reports whether a chain is worth folding.
func (o *overlay) long(at uint32) bool {
	for links, stored := 0, 0; at >= firstLink; at = o.linkAt(at).older {
		if o.linkAt(at).coupon == 0 {
			stored++
		}
		if links++; links == longChain || stored == 4 {
			return true
		}
	}
	return false
}

// shorten folds key's chain in the current overlay, if it is long.
func (s *Shard) shorten(w *worker, p *partition, key Key) error {
	p.mu.RLock()
	long := p.current().long(p.current().head(key))
	p.mu.RUnlock()
	if !long {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.current()
	defer func() { s.account(o.growth()) }()
	if head := o.head(key); o.long(head) {
		w.change.Reset(s.spec.LgK)
		if _, err := o.load(w, head, &w.change); err != nil {
			return err
		}
		o.fold(w, o.find(key, key.hash(o.salt)), &w.change)
	}
	return nil
}

// workOut answers up to chainGroup rows of keys from their sketches, and keeps the
// estimates in the current overlay.
func (s *Shard) workOut(w *worker, p *partition, keys *Keys, rows []int32, out []float64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.gather(w, keys, rows); err != nil {
		return err
	}
	// Adds that came after a slow lookup began may wait, and not be in its estimates.
	o, room := p.current(), !s.full() && !s.shards.full() && s.chaining.Load()
	defer func() { s.account(o.growth()) }()
	if room || len(o.entries) == 0 {
		o.reserve(len(rows))
	}
	for i, row := range rows {
		key := keys.At(int(row))
		hash := key.hash(o.salt)
		e := o.find(key, hash)
		if e.head != 0 {
			if out[row] = o.estimate(e); out[row] != unknown { // the key is in the group twice
				continue
			}
		}
		if err := s.loadGathered(w, p, i, e); err != nil {
			return err
		}
		if out[row] = w.total.Estimate(); room || e.head != 0 && p.overlays[0].waiting.adds == 0 {
			o.keepEstimate(o.claim(key, hash), out[row])
		}
	}
	return nil
}

// gather finds the chains and the rows of some keys together, so that their cache
// misses overlap.
func (p *partition) gather(w *worker, keys *Keys, rows []int32) error {
	for layer, o := range p.overlays {
		c := &w.chains[layer]
		for i, row := range rows {
			c.rest[i] = o.head(keys.At(int(row)))
		}
		c.gather(o, len(rows))
	}
	for i := range rows {
		w.versions[i] = w.versions[i][:0]
	}
	for _, r := range slices.Backward(p.runs) {
		probes, err := r.probe(w, keys, rows)
		if err != nil {
			return err
		}
		for i := range probes {
			if found := &probes[i]; found.at >= 0 {
				state, err := found.block.state(found.at)
				if err != nil {
					return err
				}
				w.versions[i] = append(w.versions[i], row{found.block, found.at, state})
			}
		}
	}
	for i := range rows {
		for _, r := range w.versions[i] {
			w.touched += uint32(r.state[0]) + uint32(r.state[len(r.state)/2]) + uint32(r.state[len(r.state)-1])
		}
	}
	return nil
}

// loadGathered sets w.total to the sketch of gathered key i, whose entry in the
// current overlay is e.
func (s *Shard) loadGathered(w *worker, p *partition, i int, e *entry) error {
	w.total.Reset(s.spec.LgK)
	for layer, o := range slices.Backward(p.overlays) {
		c := &w.chains[layer]
		w.total.Add(c.couponsOf(i)...)
		whole, err := o.load(w, c.rest[i], &w.total)
		if err != nil {
			return err
		}
		if o == p.current() && (c.lengths[i] >= longChain || o.long(c.rest[i])) {
			o.fold(w, e, &w.total)
		}
		if whole {
			return nil
		}
	}
	return w.versions[i].load(&w.total)
}
