package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

const (
	// gramWidth is the width from which distances are taken a block at a time.
	gramWidth = 64
	// gramSide is the usual side of such a block, and gramPoints the least that repays centring.
	// Half as many do with weights, which differences apply to each pair.
	gramSide, gramPoints = 256, 64
	// depthBytes is how much of each point is used at once, so that a panel stays
	// in the level-2 cache.
	depthBytes = 2048
	// fewRows is the most that do not repay a panel.
	fewRows = 3
)

// gram takes the squared distances between blocks of wide points as |x|² + |y|² − 2x·y,
// which is half the arithmetic of differences or less.
type gram[T simd.Float] struct {
	standardised[T]
	// partial holds a band's share of the distances, and shares the points' shares of their norms.
	partial, shares []T
}

// wideSqDist returns the current tile of distances, and computes them with the block's first.
func (m *machine[T]) wideSqDist(v *value) []T {
	g := &m.gram
	rows, cols := m.count[rowStage], m.count[colStage]
	if m.tileRow == 0 {
		g.x, g.y, g.w = m.arg(v, 0), m.arg(v, 1), m.weights(v)
		g.Ops, g.rows, g.cols, g.width = m.Ops, rows, cols, v.args[0].width
		m.distances[v.operand] = simd.Aligned(m.distances[v.operand], rows*cols)
		g.fill(m.distances[v.operand])
		g.x, g.y = nil, nil
	}
	return m.distances[v.operand][m.tileRow*cols:][:m.count[pairStage]]
}

func (g *gram[T]) fill(dst []T) {
	if g.rows <= fewRows {
		for i := range g.rows {
			g.distancesFrom(g.point(g.x, i), dst[i*g.cols:][:g.cols])
		}
		return
	}
	side := min(g.rows, g.cols)
	repays := g.w != nil && side >= gramPoints/2 || side >= gramPoints && !simd.AddsForFree
	if !repays || !g.suitsProducts() {
		g.inParts(dst, g.addDifferences)
		return
	}
	g.inParts(dst, g.addProducts)
	g.setBounds(slices.Max(g.xNorms))
	g.ColMinima(g.least, dst, g.bounds)
	g.redoCancelled(dst)
}

// inParts goes through the coordinates, depth at a time. The first part overwrites dst.
func (g *gram[T]) inParts(dst []T, add func(dst []T, first, depth int)) {
	step := evenly(g.width, depthBytes/sizeOf[T](), simd.PanelAlign)
	for first := 0; first < g.width; first += step {
		add(dst, first, min(step, g.width-first))
	}
	g.pairs.X = nil
}

// suitsProducts centres the points, and reports whether few pairs then seem to cancel.
func (g *gram[T]) suitsProducts() bool {
	// Products lose digits in proportion to the squared norms.
	if g.margin = 1.0 / 16; sizeOf[T]() == 4 {
		g.margin *= 4
	}
	g.findCentre()
	g.xNorms, g.yNorms, g.shares = simd.Zeroed(g.xNorms, g.rows), simd.Zeroed(g.yNorms, g.cols), simd.Aligned(g.shares, max(g.rows, g.cols))
	cancelled := 0
	for k := range samples {
		i, j := k*g.rows/samples, k*7%samples*g.cols/samples+1
		g.standardise(g.shares[:1], g.point(g.x, i), 0, g.width)
		g.standardise(g.shares[1:2], g.point(g.y, j), 0, g.width)
		if g.cancels(g.exact(i, j), g.shares[0]+g.shares[1]) {
			cancelled++
		}
	}
	return cancelled < 2
}

func (g *gram[T]) addDifferences(dst []T, first, depth int) {
	p, w := g.newPanel(depth), g.w
	if w != nil {
		w = w[first:][:depth]
	}
	g.Transpose(p.Y, p.Stride, g.y[first:], g.width, g.cols, depth)
	for row := 0; row < g.rows; row += simd.RowMultiple {
		p.X, p.Rows = g.x[row*g.width+first:], min(simd.RowMultiple, g.rows-row)
		band := dst[row*g.cols:][:p.Rows*g.cols]
		if first == 0 {
			g.PairSqDist(band, p, w, nil, g.width)
			continue
		}
		g.partial = simd.Aligned(g.partial, len(band))
		g.PairSqDist(g.partial, p, w, nil, g.width)
		g.Add(band, band, g.partial)
	}
}

// addProducts adds the distances in some coordinates. Two more coordinates bring in the squared
// norms, as −2·(x, |x|², −1/2)·(y, −1/2, |y|²).
func (g *gram[T]) addProducts(dst []T, first, depth int) {
	p, stride, shares := g.newPanel(depth+2), paddedWidth(depth), g.shares[:g.cols]
	g.packColumns(shares, first, depth)
	g.Add(g.yNorms, g.yNorms, shares)
	g.Copy(p.Y[depth*p.Stride:][:g.cols], g.scalar(-0.5))
	copy(p.Y[(depth+1)*p.Stride:], shares)
	for row := 0; row < g.rows; row += simd.RowMultiple {
		p.Rows = min(simd.RowMultiple, g.rows-row)
		p.X = g.standardise(shares[:p.Rows], g.x[row*g.width:], first, depth)
		for i, norm := range shares[:p.Rows] {
			p.X[i*stride+depth], p.X[i*stride+depth+1] = norm, -0.5
			g.xNorms[row+i] += norm
		}
		band := dst[row*g.cols:][:p.Rows*g.cols]
		if first == 0 {
			clear(band)
		}
		g.PairDotAdd(band, p, g.scalar(-2), g.cols, stride)
	}
}

// distancesFrom fills dst with the squared distances from one point to the column points, which need no transposing.
func (g *gram[T]) distancesFrom(point, dst []T) {
	const together = 4
	g.buffer = simd.Aligned(g.buffer, together*g.width)
	repeatRow(g.buffer, point)
	for j := 0; j < len(dst); j += together {
		g.RowSqDist(dst[j:min(j+together, len(dst))], g.buffer, g.y[j*g.width:], g.w, g.width)
	}
}

// paddedWidth starts each standardised point on a cache line, and leaves room for two more coordinates.
func paddedWidth(width int) int { return schedule.RoundUp(width+2, simd.PanelAlign) }
