package pmem

import (
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Volatile returns an empty Dir in anonymous memory, outside the Go heap.
func Volatile() *Dir { return OnDevice(MemoryDevice(), Memory, false) }

// memory is a directory in anonymous memory.
type memory struct {
	mu    sync.Mutex
	files map[string]*memoryFile
}

// MemoryDevice returns the empty device of a volatile Dir.
func MemoryDevice() Device { return &memory{files: map[string]*memoryFile{}} }

// memoryFile lives while it has a name or a Writer.
type memoryFile struct {
	mu     sync.Mutex
	region *Mapping // zero past length
	length int64
	links  int
}

func anonymous(size int64) (*Mapping, error) {
	return newMapping(-1, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
}

func (d *memory) Open(name string, create bool) (DeviceFile, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, exists := d.files[name]
	switch {
	case create && exists:
		return nil, fs.ErrExist
	case create:
		empty, err := anonymous(0)
		if err != nil {
			return nil, err
		}
		f = &memoryFile{region: empty, links: 1}
		d.files[name] = f
	case !exists:
		return nil, fs.ErrNotExist
	}
	f.link(1)
	return f, nil
}

func (d *memory) Map(name string) (*Mapping, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, ok := d.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.region.prefix(f.length), nil
}

func (d *memory) Scratch(size int64) (*Mapping, error) { return anonymous(size) }

func (d *memory) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.files)), nil
}

func (d *memory) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, ok := d.files[name]
	if !ok {
		return fs.ErrNotExist
	}
	delete(d.files, name)
	f.link(-1)
	return nil
}

func (d *memory) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, ok := d.files[from]
	if !ok {
		return fs.ErrNotExist
	}
	delete(d.files, from)
	if old, ok := d.files[to]; ok {
		old.link(-1)
	}
	d.files[to] = f
	return nil
}

func (d *memory) Sync() error { return nil }

func (d *memory) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.files {
		f.link(-1)
	}
	clear(d.files)
	return nil
}

func (f *memoryFile) link(delta int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.links += delta; f.links == 0 {
		f.region.Release()
	}
}

func (f *memoryFile) Size() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.length
}

func (f *memoryFile) WriteAt(bufs [][]byte, off int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.extend(off + total(bufs)); err != nil {
		return err
	}
	for _, b := range bufs {
		off += int64(copy(f.region.data[off:], b))
	}
	return nil
}

func (f *memoryFile) Resize(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if size < f.length {
		clear(f.region.data[size:f.length])
		f.length = size
	}
	return f.extend(size)
}

// extend makes the file at least size long. Outgrowing the region moves the
// file, and leaves earlier mappings with the contents that they had. Untouched
// pages cost nothing, so regions are generous.
func (f *memoryFile) extend(size int64) error {
	if size > int64(len(f.region.data)) {
		region, err := anonymous(size + min(max(15*size, 64<<10), 64<<30))
		if err != nil {
			return err
		}
		copy(region.data, f.region.data[:f.length])
		f.region.Release()
		f.region = region
	}
	f.length = max(f.length, size)
	return nil
}

func (f *memoryFile) Sync() error { return nil }

func (f *memoryFile) Close() error {
	f.link(-1)
	return nil
}
