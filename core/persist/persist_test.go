package persist_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/persist"
)

// The sample of version 1 is this prior, given these data.
var (
	prior = gp.GP{
		Kernel: kernel.Matern52().Stretch(1.5).Scale(2).Add(kernel.Linear().Scale(0.5)),
		Mean:   kernel.ConstantMean(0.25), Noise: gp.Noise{Variance: 0.1},
	}
	x     = mat.NewDense(6, 1, []float64{0, 1, 2, 3, 4, 5})
	y     = []float64{0, math.Sin(1), math.Sin(2), math.Sin(3), math.Sin(4), math.Sin(5)}
	query = mat.NewDense(2, 1, []float64{0.5, 7})
)

// Between them, these have every type of argument that a file can hold.
var kernels = []kernel.Kernel{
	{},
	kernel.EQ().Stretch(0.1, 1.0/3).Variance(1).Mul(kernel.Linear().ShiftEach([]float64{1}, []float64{2, 3})),
	kernel.RQ(0.5).Periodic(2.5).DiffX(0).Add(kernel.DeltaWithin(1e-3).Select(1)),
	kernel.ChangePoint(kernel.Matern(0.8), kernel.Polynomial(3, 0.5), 1, 2, -1),
	kernel.Coregion(mat.NewDense(2, 1, []float64{1, -2}), 0.1).SelectEach([]int{0}, nil),
}

func posteriors(t testing.TB) (all []*gp.Posterior) {
	diagonal := gp.GP{Kernel: kernel.Delta(), Noise: gp.Noise{PerPoint: []float64{1, 2, 3, 4, 5, 6}}}
	for _, g := range []gp.GP{prior, diagonal} {
		for _, options := range []*gp.Options{nil, {Method: gp.ConjugateGradients}, {Method: gp.Inducing, Inducing: query}} {
			post, err := g.Condition(t.Context(), x, y, options)
			require.NoError(t, err)
			all = append(all, post)
		}
	}
	return all
}

func encoded(t testing.TB, model any) []byte {
	var file bytes.Buffer
	require.NoError(t, persist.Write(t.Context(), &file, model))
	return file.Bytes()
}

func read[M any](file []byte) (M, error) {
	return persist.Read[M](context.Background(), bytes.NewReader(file), int64(len(file)))
}

// sealed lays out a file as docs/format.md describes it.
func sealed(version uint32, header, arrays []byte) []byte {
	order := binary.LittleEndian
	file := order.AppendUint32(order.AppendUint32([]byte("\x89MERCER\n"), version), uint32(len(header)))
	file = append(append(file, header...), arrays...)
	return order.AppendUint32(file, crc32.ChecksumIEEE(file))
}

func predictions(t *testing.T, post *gp.Posterior) []float64 {
	mean, variance, err := post.Predict(t.Context(), query)
	require.NoError(t, err)
	return append(mean, variance...)
}

func TestModelsComeBack(t *testing.T) {
	for _, k := range kernels {
		loaded, err := read[kernel.Kernel](encoded(t, k))
		require.NoError(t, err)
		assert.True(t, k.Equal(loaded), "%v came back as %v", k, loaded)
		assert.Equal(t, k.Params(), loaded.Params())
	}
	mean, err := read[kernel.Mean](encoded(t, prior.Mean))
	require.NoError(t, err)
	assert.True(t, prior.Mean.Equal(mean))
	g, err := read[gp.GP](encoded(t, prior))
	require.NoError(t, err)
	assert.Equal(t, prior.Params(), g.Params())
	for _, post := range posteriors(t) {
		loaded, err := read[*gp.Posterior](encoded(t, post))
		require.NoError(t, err)
		assert.Equal(t, predictions(t, post), predictions(t, loaded))
	}
	_, err = read[gp.GP](encoded(t, kernel.EQ()))
	assert.EqualError(t, err, "expected a gp.GP, got a kernel.Kernel")
}

// The sample must never be written again.
func TestVersion1StillOpens(t *testing.T) {
	post, err := persist.Load[*gp.Posterior](t.Context(), "testdata/version1.mercer")
	require.NoError(t, err)
	assert.InEpsilonSlice(t, predictions(t, posteriors(t)[0]), predictions(t, post), 1e-11)
}

func TestEveryDamagedByteAndEveryCutIsNoticed(t *testing.T) {
	file := encoded(t, posteriors(t)[0])
	for i := range file {
		damaged := bytes.Clone(file)
		damaged[i] ^= 1 << (i % 8)
		for _, bad := range [][]byte{damaged, file[:i]} {
			_, err := read[any](bad)
			require.ErrorIs(t, err, persist.ErrInvalid, "at byte %d", i)
		}
	}
}

func TestWrongHeadersAreNamed(t *testing.T) {
	chain := func(n int, node string) string {
		text := []string{`{"kind":"EQ"}`}
		for k := range n {
			text = append(text, fmt.Sprintf(node, k))
		}
		return `{"kernel":[` + strings.Join(text, ",") + `]}`
	}
	for header, message := range map[string]string{
		`{}`:                            "lacks a kernel or a mean",
		`{"colour":1}`:                  `unknown field "colour"`,
		strings.Repeat("[", 1e5):        "header cannot be read",
		`{"kernel":[{"kind":"Novel"}]}`: `unknown kind of kernel or mean "Novel"`,
		`{"kernel":[{"kind":"EQ"},{"kind":"One"}]}`:                          "node 0 is no part",
		`{"kernel":[{"kind":"Reversed","operands":[0]}]}`:                    "operand 0 is not among",
		`{"kernel":[{"kind":"RQ","arguments":[{"number":-1}]}]}`:             "alpha must be finite and positive",
		`{"kernel":[{"kind":"Gibbs","arguments":[{"number":1}]}]}`:           "must be a function",
		`{"arrays":[{"name":"points","rows":2000000000,"columns":2000000}]}`: "cannot have shape",
		chain(1000, `{"kind":"Reversed","operands":[%d]}`):                   "nested at most 1000 deep",
		chain(60, `{"kind":"Sum","operands":[%[1]d,%[1]d]}`):                 "at most 1000000 parts",
	} {
		_, err := read[any](sealed(1, []byte(header), nil))
		assert.ErrorIs(t, err, persist.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	_, err := read[any](sealed(3, []byte("anything"), nil))
	assert.ErrorIs(t, err, persist.ErrNewer)
}

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, persist.Save(t.Context(), path, kernel.EQ()))

	warped := kernel.EQ().Transform(kernel.Func("warp", func(x []float64) []float64 { return x }))
	assert.ErrorContains(t, persist.Save(t.Context(), path, warped), "holds warp, which is code")
	assert.ErrorContains(t, persist.Save(t.Context(), path, kernel.RQ(-1)), "alpha must be")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, persist.Save(cancelled, path, posteriors(t)[0]), context.Canceled)

	k, err := persist.Load[kernel.Kernel](t.Context(), path)
	require.NoError(t, err)
	assert.True(t, k.Equal(kernel.EQ()))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

// FuzzRead seals its files, so that changes get past the checksum. Whatever
// loads must save again, and evaluate or say why it cannot.
func FuzzRead(f *testing.F) {
	add := func(model any) {
		file := encoded(f, model)
		end := 16 + binary.LittleEndian.Uint32(file[12:])
		f.Add(file[16:end], file[end:len(file)-4])
	}
	for _, k := range kernels {
		add(k)
	}
	for _, post := range posteriors(f) {
		add(post)
	}
	add(prior)
	add(prior.Mean)
	f.Fuzz(func(t *testing.T, header, arrays []byte) {
		model, err := read[any](sealed(1, header, arrays))
		if err != nil {
			require.ErrorIs(t, err, persist.ErrInvalid)
			require.NotErrorIs(t, err, fault.ErrInternal)
			return
		}
		saved := encoded(t, model)
		again, err := read[any](saved)
		require.NoError(t, err)
		require.Equal(t, saved, encoded(t, again))
		switch model := model.(type) {
		case kernel.Kernel:
			_, err = model.Pairwise(t.Context(), mat.NewDense(2, 2, []float64{0, 1, 1, 0}), nil)
		case *gp.Posterior:
			_, _, err = model.Predict(t.Context(), model.Points)
		}
		require.NotErrorIs(t, err, fault.ErrInternal)
	})
}
