package persist

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/schema"
)

// A file is a preamble, a header in JSON, the entries of arrays, and a checksum.
type preamble struct {
	Magic                [8]byte
	Version, HeaderBytes uint32
}

const (
	magic   = "\x89MERCER\n"
	version = 2

	preambleBytes, checksumBytes = 16, 4
	maxHeaderBytes               = 64 << 20
	bufferBytes                  = 1 << 16
)

var order = binary.LittleEndian

// contents are all that a file holds.
type contents struct {
	header
	arrays schema.Arrays
}

// layout describes a stored array.
type layout struct {
	Name string `json:"name"`
	Rows int32  `json:"rows"`
	Cols int32  `json:"columns"`
	// Triangular arrays store nothing above their diagonal.
	Triangular bool `json:"triangular,omitempty"`
}

// isTriangular reports whether a is square, with only zeros above its diagonal.
func isTriangular(a *mat.Dense) bool {
	rows, cols := a.Dims()
	for i := 0; i < rows && rows == cols; i++ {
		if slices.ContainsFunc(a.RawRowView(i)[i+1:], func(entry float64) bool { return math.Float64bits(entry) != 0 }) {
			return false
		}
	}
	return rows == cols
}

func (l layout) entries() int64 {
	if l.Triangular {
		return int64(l.Rows) * (int64(l.Rows) + 1) / 2
	}
	return int64(l.Rows) * int64(l.Cols)
}

// stored splits row i of a into what a file holds, and the rest.
func (l layout) stored(a *mat.Dense, i int) (stored, rest []float64) {
	if row := a.RawRowView(i); l.Triangular {
		return row[:i+1], row[i+1:]
	}
	return a.RawRowView(i), nil
}

func (c contents) write(ctx context.Context, w io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(c.arrays)) {
		if a := c.arrays[name]; a != nil {
			rows, cols := a.Dims()
			c.Arrays = append(c.Arrays, layout{name, int32(rows), int32(cols), isTriangular(a)})
		}
	}
	text := fault.Must(json.Marshal(c.header))
	if len(text) > maxHeaderBytes {
		fault.Raisef("a saved kernel and mean may take at most %d bytes, got %d", maxHeaderBytes, len(text))
	}
	checksum := crc32.NewIEEE()
	out := bufio.NewWriterSize(io.MultiWriter(w, checksum), bufferBytes)
	fault.Check(binary.Write(out, order, preamble{[8]byte([]byte(magic)), version, uint32(len(text))}))
	fault.Must(out.Write(text))
	var encoded []byte
	for _, l := range c.Arrays {
		for i := range int(l.Rows) {
			row, _ := l.stored(c.arrays[l.Name], i)
			encoded = fault.Must(binary.Append(encoded[:0], order, row))
			fault.Must(out.Write(encoded))
			fault.Check(ctx.Err())
		}
	}
	fault.Check(out.Flush())
	fault.Check(binary.Write(w, order, checksum.Sum32()))
}

func invalid(format string, args ...any) {
	fault.Raisef("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func readContents(ctx context.Context, file io.ReaderAt, size int64) (c contents) {
	var p preamble
	if size < preambleBytes+checksumBytes {
		invalid("it has only %d bytes", size)
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), bufferBytes)
	if fault.Check(binary.Read(in, order, &p)); string(p.Magic[:]) != magic {
		invalid("it starts with %q, not %q", p.Magic, magic)
	}
	verify(ctx, file, size)
	if p.Version > version {
		fault.Raisef("it was %w: its format has version %d, and this release reads up to %d", ErrNewer, p.Version, version)
	}
	left := size - preambleBytes - checksumBytes - int64(p.HeaderBytes)
	if p.Version == 0 || p.HeaderBytes > maxHeaderBytes || left < 0 {
		invalid("it claims version %d and a header of %d bytes", p.Version, p.HeaderBytes)
	}
	text := make([]byte, p.HeaderBytes)
	fault.Must(io.ReadFull(in, text))
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c.header); err != nil {
		invalid("its header cannot be read: %v", err)
	}

	c.arrays = schema.Arrays{}
	for _, l := range c.Arrays {
		if l.Rows < 1 || l.Cols < 1 || l.Triangular && l.Rows != l.Cols || l.entries() > left/8 {
			invalid("array %q cannot have shape (%d, %d)", l.Name, l.Rows, l.Cols)
		}
		left -= 8 * l.entries()
		c.arrays[l.Name] = l.read(ctx, in)
	}
	if left > 0 {
		invalid("%d bytes follow its arrays", left)
	}
	return c
}

// verify comes before parsing, so that damage is reported as damage.
func verify(ctx context.Context, file io.ReaderAt, size int64) {
	in, checksum := io.NewSectionReader(file, 0, size), crc32.NewIEEE()
	for left := size - checksumBytes; left > 0; {
		left -= fault.Must(io.CopyN(checksum, in, min(left, 16<<20)))
		fault.Check(ctx.Err())
	}
	var stored uint32
	if fault.Check(binary.Read(in, order, &stored)); stored != checksum.Sum32() {
		invalid("it is damaged or cut short, since its checksum is wrong")
	}
}

func (l layout) read(ctx context.Context, in io.Reader) *mat.Dense {
	rows, cols := int(l.Rows), int(l.Cols)
	if need := 8 * float64(rows) * float64(cols); need > memory.Limit() {
		fault.Raisef("array %q is %w: it needs %.1f GB", l.Name, gp.ErrTooLarge, need/1e9)
	}
	a, encoded := mat.NewDense(rows, cols, fault.Must(memory.Floats(ctx, rows*cols))), make([]byte, 8*cols)
	for i := range rows {
		row, rest := l.stored(a, i)
		clear(rest)
		fault.Must(io.ReadFull(in, encoded[:8*len(row)]))
		for j := range row {
			if row[j] = math.Float64frombits(order.Uint64(encoded[8*j:])); !(math.Abs(row[j]) <= math.MaxFloat64) {
				invalid("array %q must be finite, got %v in row %d", l.Name, row[j], i)
			}
		}
		fault.Check(ctx.Err())
	}
	return a
}
