package store

import "sync"

// finders are those who have read a root and not pinned it yet. The sweep waits for
// them, and so sees the pin of any root that it saw replaced. They wait for nobody.
type finders struct {
	mu      sync.Mutex
	current *sync.WaitGroup
}

func (f *finders) enter() (leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil {
		f.current = new(sync.WaitGroup)
	}
	f.current.Add(1)
	return f.current.Done
}

// wait returns once all who entered before it have left. Only the sweep calls it.
func (f *finders) wait() {
	f.mu.Lock()
	earlier := f.current
	f.current = nil
	f.mu.Unlock()
	if earlier != nil {
		earlier.Wait()
	}
}
