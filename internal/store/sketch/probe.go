package sketch

// probe is one lookup in a run.
type probe struct {
	block    *block
	at       int // a slot of the index, and in the end the key's row or -1
	key      int64
	estimate float64
}

// probe finds the keys of a probe group.
func (r *run) probe(w *worker, keys *Keys, rows []int32) ([]probe, error) {
	probes, hashes := w.probes[:len(rows)], w.hashes[:len(rows)]
	keys.hash(hashes, rows, r.Salt)
	if err := r.aim(probes, keys, rows, hashes); err != nil {
		return nil, err
	}
	var touched uint32
	for i := range probes {
		touched += probes[i].block.index[probes[i].at]
	}
	w.touched = touched
	for i := range probes {
		p := &probes[i]
		p.at, _ = p.block.candidate(hashes[i], p.at)
	}
	if keys.encoded() {
		w.touched += confirmEncoded(probes, &keys.Encoded, rows, hashes)
	} else {
		confirmInts(probes, keys.Ints, rows, hashes)
	}
	return probes, nil
}

// aim sets each probe to its key's block, and to its first slot there. It spells out
// run.block and Keys.floor, whose calls would cost a lookup a tenth of its time.
func (r *run) aim(probes []probe, keys *Keys, rows []int32, hashes []uint64) (err error) {
	for i, row := range rows {
		number := 0
		if !keys.encoded() {
			number = floorOf(r.starts.Ints, keys.Ints[row])
		} else if len(r.blocks) > 1 {
			number = r.starts.floor(keys.At(int(row)))
		}
		b := r.blocks[number].Load()
		if b == nil {
			if b, err = r.mapBlock(number); err != nil {
				return err
			}
		}
		probes[i].block, probes[i].at = b, b.home(hashes[i])
	}
	return nil
}

// confirmInts fetches each probe's candidate row, and checks that it is the key's.
func confirmInts(probes []probe, keys []int64, rows []int32, hashes []uint64) {
	for i := range probes {
		p := &probes[i]
		row := max(p.at, 0)
		p.key, p.estimate = p.block.keys.Ints[row], p.block.estimates[row]
	}
	for i, row := range rows {
		if p := &probes[i]; p.key != keys[row] && p.at >= 0 {
			p.searchOn(Key{Int: keys[row]}, hashes[i])
		}
	}
}

func confirmEncoded(probes []probe, keys *Blobs, rows []int32, hashes []uint64) (touched uint32) {
	for i := range probes {
		p := &probes[i]
		row := max(p.at, 0)
		p.key, p.estimate = int64(p.block.keys.Encoded.Offsets[row]), p.block.estimates[row]
	}
	for i := range probes {
		names := probes[i].block.keys.Encoded.Values[probes[i].key:]
		touched += uint32(names[0]) + uint32(names[min(48, len(names)-1)])
	}
	for i, row := range rows {
		if p, key := &probes[i], keys.At(int(row)); p.at >= 0 && string(p.block.keys.Encoded.At(p.at)) != string(key) {
			p.searchOn(Key{Encoded: key}, hashes[i])
		}
	}
	return touched
}

// searchOn is for a probe whose candidate was another key with the same tag.
func (p *probe) searchOn(key Key, hash uint64) {
	if p.at = p.block.find(key, hash); p.at >= 0 {
		p.estimate = p.block.estimates[p.at]
	}
}
