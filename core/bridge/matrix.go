package bridge

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"
	"time"
	"unsafe"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/structure"
)

// MatrixRecord returns the steps of an operation on structured matrices. The
// request and the tape are those of core/internal/structure, as JSON.
func MatrixRecord(request string) (_ string, err error) {
	defer fault.Recover(&err)
	return encode(tapeFor([]byte(request)))
}

func tapeFor(request []byte) structure.Tape {
	var decoded structure.Request
	fault.Check(json.Unmarshal(request, &decoded))
	return fault.Must(structure.Record(decoded))
}

// maxExecutables bounds the cache of executables.
const maxExecutables = 1024

var executables cache.Cache[string, structure.Executable]

func executableFor(request []byte) *structure.Executable {
	// Only a key that is kept needs a copy.
	executable := executables.Get(unsafe.String(unsafe.SliceData(request), len(request)))
	if executable == nil {
		executable = tapeFor(request).Executable
		executables.Put(string(request), executable, 1, maxExecutables)
	}
	return executable
}

// MatrixRun runs a native tape. The frame holds its request, its inputs and
// then the outputs that are not inputs, all float64 and of rank 2 at most. It
// returns the fault if a step fails, and "layout" if it cannot read an array.
func MatrixRun(frame int64) (_ string, err error) {
	defer fault.Recover(&err)
	arrays := readFrame(frame, make([]tile.Array, 0, 24))
	matrices := make([]structure.Strided, len(arrays)-1)
	for k, array := range arrays[1:] {
		var ok bool
		if matrices[k], ok = strided(array); !ok {
			return "layout", nil
		}
	}
	err = executableFor(elements[byte](arrays[0])).Run(host.Context(), matrices)
	if failure, ok := err.(structure.Fault); ok {
		return string(failure), nil
	}
	return "", err
}

// strided views an array as a matrix, if its rows or its columns are contiguous.
func strided(a tile.Array) (s structure.Strided, ok bool) {
	shape, strides := [2]int{1, 1}, [2]int{8, 8}
	copy(shape[:], a.Shape)
	copy(strides[:], a.Strides)
	if s.Transposed = shape[1] > 1 && strides[1] != 8; s.Transposed {
		shape, strides = [2]int{shape[1], shape[0]}, [2]int{strides[1], strides[0]}
	}
	if s.Rows, s.Cols, s.Stride = shape[0], shape[1], strides[0]/8; s.Rows == 1 {
		s.Stride, strides[0] = s.Cols, 0
	}
	if s.Cols > 1 && strides[1] != 8 || s.Stride < s.Cols || (int(uintptr(a.Data))|strides[0])%8 != 0 {
		return s, false
	}
	s.Data = unsafe.Slice((*float64)(a.Data), (s.Rows-1)*s.Stride+s.Cols)
	return s, true
}

// MatrixChecksum returns a checksum of the contiguous array in a frame, which
// tells whether a matrix has been written to since it was factorised.
func MatrixChecksum(frame int64) (_ int64, err error) {
	defer fault.Recover(&err)
	const chunkBytes, chunkTime = 1 << 18, 8 * time.Microsecond
	array := readFrame(frame, nil)[0]
	data := unsafe.Slice((*byte)(array.Data), array.Count()*array.ItemSize)
	chunks := slices.Collect(slices.Chunk(data, chunkBytes))
	sums := make([]byte, crc32.Size*len(chunks))
	workers := parallel.Workers(len(chunks), time.Duration(len(chunks))*chunkTime)
	err = parallel.RunApart(host.Context(), workers, len(chunks), func(_, k int) {
		binary.NativeEndian.PutUint32(sums[crc32.Size*k:], crc32.ChecksumIEEE(chunks[k]))
	})
	return int64(crc32.Checksum(sums, crc32.MakeTable(crc32.Castagnoli))), err
}
