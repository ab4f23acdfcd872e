package varlen

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
)

func commit(t testing.TB, a *Array[int32], rows ...[]int32) {
	t.Helper()
	for _, row := range rows {
		ok(t, a.Append(row))
	}
	ok(t, a.Commit())
}

func TestFollowerKeepsUpThroughRewritesAndReopenings(t *testing.T) {
	path, r := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	want := make([][]int32, 300)
	for i := range want {
		want[i] = randomRow(r)
	}
	ok(t, openAt[int32](t, path, Options{}).Close())
	follower := openAt[int32](t, path, Options{Follow: true})
	var readers sync.WaitGroup
	done := make(chan struct{})
	readers.Go(func() {
		for seen := int64(0); ; {
			select {
			case <-done:
				return
			default:
			}
			v, err := follower.View()
			if err != nil || v.Rows() < seen || v.Rows()%2 != 0 {
				t.Errorf("after %d rows came a view that is no commit: %v", seen, err)
				return
			}
			for ; seen < v.Rows(); seen++ {
				if row, err := v.Row(seen); err != nil || !slices.Equal(row, want[seen]) {
					t.Errorf("row %d differs: %v", seen, err)
				}
			}
			v.Close()
		}
	})
	for rows := range slices.Chunk(want, 30) {
		writer := openAt[int32](t, path, Options{})
		writer.logSlack = 400
		for pair := range slices.Chunk(rows, 2) {
			ok(t, writer.Append([]int32{-1}))
			writer.Rollback()
			commit(t, writer, pair...)
			if follower.Rows() != writer.Rows() {
				t.Errorf("the follower has %d of %d rows", follower.Rows(), writer.Rows())
			}
		}
		ok(t, writer.Close())
	}
	close(done)
	readers.Wait()
	expectRows(t, follower, want)
	is(t, follower.Append(nil), ErrInvalid)
	if n := len(follower.values.mappings); n > 24 {
		t.Errorf("the follower holds %d mappings", n)
	}
}

func TestFollowerWaitsForTheSealUnlessItIsOpening(t *testing.T) {
	path := t.TempDir()
	writer := openAt[int32](t, path, Options{})
	commit(t, writer, []int32{1})
	follower := openAt[int32](t, path, Options{Follow: true})
	commit(t, writer, []int32{2})
	// Without its seal, the commit looks as it does while it is being synced.
	log, err := os.OpenFile(filepath.Join(path, logName), os.O_RDWR, 0)
	ok(t, err)
	_, err = log.WriteAt(make([]byte, 8), writer.log.Size()-8)
	ok(t, errors.Join(err, log.Close(), writer.Close()))
	expectRows(t, follower, [][]int32{{1}})
	// That is also how a power loss can leave an acknowledged one.
	expectRows(t, openAt[int32](t, path, Options{Follow: true}), [][]int32{{1}, {2}})
	openAt[int32](t, path, Options{})
	row, err := follower.Row(1)
	if ok(t, err); row[0] != 2 {
		t.Errorf("got %v", row)
	}
}

func TestFollowerReportsADamagedCommit(t *testing.T) {
	path := t.TempDir()
	writer := openAt[int32](t, path, Options{})
	follower := openAt[int32](t, path, Options{Follow: true})
	commit(t, writer, []int32{1})
	log, err := os.OpenFile(filepath.Join(path, logName), os.O_RDWR, 0)
	ok(t, err)
	_, err = log.WriteAt([]byte{0xff}, writer.log.Size()-24)
	ok(t, errors.Join(err, log.Close()))
	_, err = follower.View()
	is(t, err, ErrCorrupt)
}

func TestFollowerNoticesAnotherArray(t *testing.T) {
	for name, replace := range map[string]func(from, to string) error{
		"moved in": func(from, to string) error { return errors.Join(os.RemoveAll(to), os.Rename(from, to)) },
		"removed":  func(_, to string) error { return os.RemoveAll(to) },
		"copied over": func(from, to string) (err error) {
			for _, file := range []string{logName, "offsets", "values"} {
				data, readErr := os.ReadFile(filepath.Join(from, file))
				err = errors.Join(err, readErr, os.WriteFile(filepath.Join(to, file), data, 0o600))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			paths := []string{t.TempDir(), t.TempDir()}
			for i, path := range paths {
				a := openAt[int32](t, path, Options{})
				commit(t, a, []int32{int32(i)}, make([]int32, i))
				ok(t, a.Close())
			}
			follower := openAt[int32](t, paths[0], Options{Follow: true})
			ok(t, replace(paths[1], paths[0]))
			for range 2 {
				_, err := follower.View()
				is(t, err, ErrReplaced)
			}
		})
	}
}

func TestIDAndElementTypeBelongToTheDirectory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	_, err := ElementType(path)
	is(t, err, fs.ErrNotExist)
	_, err = Open[int32](path, Options{Follow: true})
	is(t, err, fs.ErrNotExist)

	first := openAt[float32](t, path, Options{})
	element, err := ElementType(path)
	if ok(t, err); element.ID() != arrow.FLOAT32 {
		t.Errorf("got %v", element)
	}
	_, err = Open[int32](path, Options{Follow: true})
	is(t, err, ErrInvalid)
	ok(t, errors.Join(first.Append([]float32{1}), first.Commit(), first.Close()))
	follower := openAt[float32](t, path, Options{Follow: true})
	ok(t, os.RemoveAll(path))
	if id := first.ID(); follower.ID() != id || openAt[float32](t, path, Options{}).ID() == id || bytes.Equal(id[:], make([]byte, len(id))) {
		t.Error("the id does not follow the directory")
	}
}
