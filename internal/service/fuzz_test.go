package service_test

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// validRequests all succeed after the fixtures. "input" is not part of the
// protocol: it gives the numbers of the uploaded row.
var validRequests = []string{
	`{"op":"list"}`,
	`{"op":"server.backup"}`,
	`{"op":"describe","name":"t","version":1}`,
	`{"op":"drop","name":"s"}`,
	`{"op":"rename","name":"a","to":"b","overwrite":true}`,
	`{"op":"abort","stages":["x"]}`,
	`{"op":"table.put","name":"t","mode":"append","token":"x","if_version":1}`,
	`{"op":"table.put","name":"v","mode":"overwrite","memory":"volatile"}`,
	`{"op":"table.put","name":"t","commit":"stage"}`,
	`{"op":"table.scan","name":"t","version":1,"start":0,"stop":1,"splits":2,"columns":["values"],"lengths":true,"compression":"lz4"}`,
	`{"op":"table.scan","name":"t","expires":"2999-01-01T00:00:00Z"}`,
	`{"op":"table.map","name":"t","start":0,"stop":1}`,
	`{"op":"table.take","name":"t","input":[0]}`,
	`{"op":"table.scan","name":"t","where":"key + 1 BETWEEN :n AND 9 OR len(keys) IN (2, 3)","params":{"n":1},"limit":2,"offset":0,"row_column":"at"}`,
	`{"op":"table.count","name":"t","where":"NOT item / 2 > :n","params":{"n":1}}`,
	`{"op":"table.delete","name":"t","where":"key = :n","params":{"n":0},"if_version":1}`,
	`{"op":"table.update","name":"t","key":"key","insert":true,"input":[1,2]}`,
	`{"op":"table.alter","name":"t","drop":["keys"],"rename":{"item":"n"}}`,
	`{"op":"table.index","name":"t","column":"key"}`,
	`{"op":"table.take","name":"t","key":"key","input":[0]}`,
	`{"op":"tag","name":"t","tag":"x","version":1}`,
	`{"op":"versions","name":"a","after":1}`,
	`{"op":"restore","name":"a","version":1,"if_version":2}`,
	`{"op":"purge","name":"a"}`,
	`{"op":"hll.rollup","name":"s","by":["key"],"where":"key < :n","params":{"n":5},"top":2,"sketches":true}`,
	`{"op":"hll.prune","name":"s","where":"key >= :n","params":{"n":0}}`,
	`{"op":"array.eval","expr":"where(a > k, a ** 2, b // 3)","params":{"k":1},"inputs":{"a":{"name":"a","start":[0,0],"shape":[2,2],"step":[2,1]},"b":{"name":"a","start":[1,1],"shape":[2,2]}},"splits":2}`,
	`{"op":"array.eval","expr":"a","inputs":{"a":{"name":"a"}},"reduce":{"fn":"std","axes":[0],"ddof":1}}`,
	`{"op":"array.layouts","name":"a","chunks":[[5,1]]}`,
	`{"op":"hll.create","name":"s","lg_k":5,"bounds":[0,4,9],"overwrite":true}`,
	`{"op":"hll.add","name":"s","input":[3,4]}`,
	`{"op":"hll.delete","name":"s","input":[0]}`,
	`{"op":"hll.get","name":"s","sketches":true,"input":[0]}`,
	`{"op":"hll.union","name":"s","sketches":true,"input":[0,1]}`,
	`{"op":"hll.scan","name":"s","version":1,"start":0,"stop":9,"splits":2,"slot":0,"sketches":true}`,
	`{"op":"hll.anf","name":"g","out":"m","edges":"t","source":"key","target":"item","lg_k":4,"seed":1,"max_rounds":3}`,
	`{"op":"array.create","name":"a","dtype":"int8","shape":[5,6],"chunks":[2,3],"fill":1,"dims":["x","y"],"compression":"zstd","overwrite":true}`,
	`{"op":"array.resize","name":"a","shape":[2,3],"if_version":2}`,
	`{"op":"array.update","name":"a","dims":["x","y"],"attrs":{"n":1}}`,
	`{"op":"array.write","name":"a","input":[1,3,2,2,7]}`,
	`{"op":"array.write","name":"a","commit":"stage","input":[1,3,2,2]}`,
	`{"op":"array.read","name":"a","start":[1,1],"shape":[3,4],"splits":2}`,
	`{"op":"array.read","name":"a","written":true,"part":{"start":[0,0],"shape":[4,4],"slots":[0]}}`,
	`{"op":"array.join","left":{"name":"a","start":[1,0],"scale":2},"right":{"name":"a","start":[0,1],"offset":1},"fn":"add","shape":[3,4],"chunks":[2,2],"splits":3}`,
	`{"op":"array.join","left":{"name":"a"},"right":{"name":"a"},"fn":"add","reduce":["sum","mean"],"part":{"start":[0,0],"shape":[4,4]}}`,
	`{"op":"array.join","left":{"name":"a"},"right":{"name":"a"},"fn":"add","shape":[2,2],"out":{"name":"a","start":[1,1]},"commit":"stage","splits":2}`,
	`{"op":"array.join","left":{"name":"a"},"right":{"name":"a"},"fn":"add","chunks":[2,2],"out":{"name":"o","start":[1,1]}}`,
	`{"op":"array.join","left":{"name":"a"},"right":{"name":"a"},"fn":"add","chunks":[2,2],"out":{"name":"o","start":[1,1]},"explain":true}`,
	`{"op":"array.reduce","name":"a","fn":"median","start":[0,1],"shape":[4,4],"stride":[2,3],"chunks":[1,1]}`,
	`{"op":"array.reduce","name":"a","fn":"sum","axes":[1],"out":{"name":"o","start":[2,0]}}`,
	`{"op":"array.rechunk","name":"a","chunks":[3,3],"out":{"name":"o","start":[0,1]},"compression":"zstd"}`,
}

// afterwards use what a request has left, and may be refused.
var afterwards = []string{
	`{"op":"hll.add","name":"s"}`,
	`{"op":"hll.get","name":"g","n":2}`,
	`{"op":"array.write","name":"a"}`,
	`{"op":"array.read","name":"a","written":true,"splits":3}`,
	`{"op":"array.read","name":"o","written":true}`,
	`{"op":"array.reduce","name":"a","fn":"max","start":[0,0],"shape":[1,1]}`,
	`{"op":"array.resize","name":"a","shape":[2,5]}`,
	`{"op":"table.scan","name":"t"}`,
	`{"op":"list"}`,
}

var (
	number     = regexp.MustCompile(`[:,[]-?\d+`)
	oddNumbers = []int64{
		0, -1, 1, 2, 7, 22, 1 << 16, math.MaxInt32, 1 << 31, 1 << 32, 1<<53 + 1, 1 << 62, math.MaxInt64 - 1, math.MaxInt64, math.MinInt64,
	}
)

// withOddNumbers replaces the numbers of a request in turn, each as a byte of
// picks says. Mutating their digits would seldom reach the ones that overflow.
func withOddNumbers(request string, picks []byte) string {
	return number.ReplaceAllStringFunc(request, func(match string) string {
		if len(picks) > 0 {
			if pick := int(picks[0]) % (2 * len(oddNumbers)); pick < len(oddNumbers) {
				match = match[:1] + strconv.FormatInt(oddNumbers[pick], 10)
			}
			picks = picks[1:]
		}
		return match
	})
}

// servers spares a fuzz target a new server for each input, which would be most of its time.
type servers struct{ current *directServer }

func newServers(f *testing.F) *servers {
	all := new(servers)
	f.Cleanup(all.discard)
	return all
}

func (all *servers) get(t *testing.T) *directServer {
	if all.current == nil {
		all.current = openDirectServer(t, 16<<20)
	}
	all.current.t = t
	return all.current
}

func (all *servers) discard() {
	if all.current != nil {
		all.current.close()
		all.current = nil
	}
}

// FuzzRequests sends text as a descriptor, a ticket and an action. Whatever it is,
// no call may end in INTERNAL, or outlive its cancellation.
func FuzzRequests(f *testing.F) {
	for _, request := range validRequests {
		f.Add(request, []byte{})
		f.Add(request, []byte{13, 11, 13, 2, 14})
	}
	all := newServers(f)
	f.Fuzz(func(t *testing.T, request string, picks []byte) {
		s := all.get(t)
		if !s.try(withOddNumbers(request, picks)) {
			if len(picks) == 0 && slices.Contains(validRequests, request) {
				t.Errorf("no method served %s", request)
			}
			return // a request that is refused has changed nothing
		}
		defer all.discard()
		for _, request := range afterwards {
			s.try(request)
		}
	})
}

// FuzzTickets changes the numbers of the tickets that the server issues, which pin
// ids and views that no mutation of a seed would find.
func FuzzTickets(f *testing.F) {
	planned := regexp.MustCompile(`"op":"(table.scan|hll.scan|array.read|array.join|array.eval)"`)
	requests := slices.DeleteFunc(slices.Clone(validRequests), func(request string) bool { return !planned.MatchString(request) })
	for i := range requests {
		f.Add(uint8(i), []byte{15, 13, 14, 11})
	}
	all, runs := newServers(f), 0
	f.Fuzz(func(t *testing.T, which uint8, picks []byte) {
		if runs++; runs%1000 == 0 { // tickets pin views, and stage results
			all.discard()
		}
		s := all.get(t)
		s.picks, s.timeout = picks, shortTimeout
		s.tryTicket([]byte(requests[int(which)%len(requests)]))
	})
}
