//go:build !purego

package pmem

const cacheLine = 64

// Each of these writes back the lines from p, which starts one, up to p+n, and
// then fences.

//go:noescape
func clwb(p *byte, n int)

//go:noescape
func clflushopt(p *byte, n int)

//go:noescape
func clflush(p *byte, n int)

// extendedFeatures returns EBX of CPUID leaf 7, or 0 without that leaf.
// golang.org/x/sys/cpu does not report the two bits that we need.
func extendedFeatures() uint32

// flushers are those that this processor has, best first. CLWB leaves the line
// in the cache, and CLFLUSHOPT at least overlaps its flushes.
var flushers = func() (usable []func(*byte, int)) {
	features := extendedFeatures()
	if features&(1<<24) != 0 {
		usable = append(usable, clwb)
	}
	if features&(1<<23) != 0 {
		usable = append(usable, clflushopt)
	}
	return append(usable, clflush)
}()

// persist makes n bytes from off of a MAP_SYNC mapping durable.
func persist(mapped []byte, off, n int) error {
	flushers[0](&mapped[off-off%cacheLine], n+off%cacheLine)
	return nil
}
