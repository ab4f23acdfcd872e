package sketch

import "context"

// checkEveryKeys are visited between two checks for cancellation. A dense sketch of the
// highest precision takes milliseconds.
const checkEveryKeys = 16

// cursor is a position in a run. It only moves forward.
type cursor struct {
	run   *run
	age   int    // greater is newer
	block *block // nil before the first seek
	at    int
	key   Key
}

func (c *cursor) before(d *cursor) bool {
	order := c.key.compare(d.key)
	return order < 0 || order == 0 && c.age > d.age
}

// seek moves to the first row whose key is at least key, and reports whether
// there is one.
func (c *cursor) seek(key Key) (ok bool, err error) {
	starts := &c.run.starts
	if c.block == nil || c.block.number+1 < len(c.run.blocks) && starts.At(c.block.number+1).compare(key) <= 0 {
		if c.block, err = c.run.block(starts.floor(key)); err != nil {
			return false, err
		}
		c.at = 0
	}
	return c.moveTo(c.block.keys.search(c.at, key))
}

// moveTo moves to a row of the block, or from its end to the next block.
func (c *cursor) moveTo(at int) (ok bool, err error) {
	if c.at = at; at == len(c.block.estimates) {
		if c.block.number+1 == len(c.run.blocks) {
			return false, nil
		}
		if c.block, err = c.run.block(c.block.number + 1); err != nil {
			return false, err
		}
		c.at = 0
	}
	c.key = c.block.keys.At(c.at)
	return true, nil
}

// merge calls each, in order, with every key of runs that sel does not seek past.
// Runs of one partition must be oldest first. The key is valid as long as the runs.
func merge(ctx context.Context, runs stack, sel *Selection, each func(Key, versions) error) error {
	var heap []*cursor
	var target []byte
	// advance takes the result of a move, and goes on to a key that may be wanted.
	advance := func(c *cursor, ok bool, err error) (bool, error) {
		for ok && err == nil && !sel.Keys.endsBefore(c.key) {
			if sel.inWindow(c.key) {
				return true, nil
			}
			var next Key
			if next, ok = sel.skip(c.key, &target); !ok || next.compare(c.key) == 0 {
				return ok, nil
			}
			if err = ctx.Err(); err == nil {
				ok, err = c.seek(next)
			}
		}
		return false, err
	}
	for age, r := range runs {
		if sel.excludes(r) {
			continue
		}
		c := &cursor{run: r, age: age}
		ok, err := c.seek(sel.Keys.first(&r.starts))
		if ok, err = advance(c, ok, err); err != nil {
			return err
		} else if ok {
			heap = append(heap, c)
		}
	}
	for i := len(heap) / 2; i >= 0; i-- {
		siftDown(heap, i)
	}
	var rows versions
	for n := 0; len(heap) > 0; n++ {
		if n%checkEveryKeys == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		key := heap[0].key
		for rows = rows[:0]; len(rows) == 0 || len(heap) > 0 && heap[0].key.equal(key); siftDown(heap, 0) {
			c := heap[0]
			rows = append(rows, row{block: c.block, at: c.at})
			ok, err := c.moveTo(c.at + 1)
			if ok, err = advance(c, ok, err); err != nil {
				return err
			} else if !ok {
				heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			}
		}
		if err := each(key, rows); err != nil {
			return err
		}
	}
	return nil
}

func siftDown(heap []*cursor, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
