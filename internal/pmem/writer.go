package pmem

// Writer is a file open for writing. It is not safe for concurrent use.
type Writer struct {
	dir  *Dir
	name string
	file DeviceFile

	uncached int64
}

// Size returns the length of the file.
func (w *Writer) Size() int64 { return w.file.Size() }

// Write appends p.
func (w *Writer) Write(p []byte) (int, error) {
	if err := w.WriteAt(w.Size(), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteBuffers appends bufs without joining them first.
func (w *Writer) WriteBuffers(bufs [][]byte) error { return w.WriteAt(w.Size(), bufs...) }

// WriteAt writes bufs one after another from off, which is at most Size.
func (w *Writer) WriteAt(off int64, bufs ...[]byte) error {
	if err := w.dir.Err(); err != nil {
		return err
	}
	w.dir.changing.RLock()
	defer w.dir.changing.RUnlock()
	inPlace := off+total(bufs) <= w.Size()
	err := w.file.WriteAt(bufs, off)
	if err != nil && inPlace {
		// The space was there, so the device is failing, and the caller cannot
		// know whether recovery will find the old bytes or the new.
		return w.dir.fail("write", w.name, err)
	}
	return w.dir.explain("write", w.name, err)
}

// Resize sets the length of the file. Growth reads as zeros and is allocated at
// once, so that writing it later cannot find the disk full. No mapping may be
// read past the new end.
func (w *Writer) Resize(size int64) error {
	if err := w.dir.Err(); err != nil {
		return err
	}
	w.dir.changing.RLock()
	defer w.dir.changing.RUnlock()
	return w.dir.explain("allocate space for", w.name, w.file.Resize(size))
}

// Sync makes the file's contents and size durable, but not its name.
func (w *Writer) Sync() error {
	if err := w.dir.Err(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return w.dir.fail("sync", w.name, err)
	}
	return nil
}

// Uncache says that the synced bytes before end are unlikely to be read. Their pages then
// serve the next writes, which would otherwise take cold ones or evict data.
func (w *Writer) Uncache(end int64) {
	if f, ok := w.file.(*diskFile); ok && end-w.uncached >= 2*hugePage {
		end -= end % hugePage
		uncache(f.f, w.uncached, end-w.uncached)
		w.uncached = end
	}
}

// Close closes the file without syncing it. It must be called once.
func (w *Writer) Close() error { return w.dir.explain("close", w.name, w.file.Close()) }

func total(bufs [][]byte) (n int64) {
	for _, b := range bufs {
		n += int64(len(b))
	}
	return n
}
