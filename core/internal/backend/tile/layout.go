package tile

import (
	"math"
	"time"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

const (
	// tileBytes keeps a tile's buffers in the level-1 cache.
	tileBytes = 28 << 10
	// panelBytes keeps a block's points in the level-2 cache.
	panelBytes = 256 << 10
	// runBytes is the length of row from which a longer one is written no faster.
	runBytes = 16 << 10
	// ampleScratch is the most that a worker takes without need.
	ampleScratch = 4 << 20
	// longestTask, in nanoseconds, bounds the wait for a cancellation.
	longestTask = 2e6
	// shortestTask, in nanoseconds, hides the cost of claiming one.
	shortestTask = 1.5e3
	// largestMember is the most pairs in a batch that is stacked with others.
	largestMember = 4096
	// tasksWanted balances the load.
	tasksWanted = parallel.MaxParked
	// mostPartialSums bounds the partial sums that one task holds.
	mostPartialSums = 1 << 15
)

// layout says how a call is cut into tiles, blocks and tasks.
type layout struct {
	// rows and cols are those of the executable, which may have swapped them.
	rows, cols           int
	blockRows, blockCols int
	rowBlocks, colBlocks int
	// tile is about how many pairs make a tile, and tileRows how many rows of a block do.
	tile, tileRows int
	// room is how many elements a column of each stage's scratch takes in a worker.
	room [stages]int
	// scratchLen is how many that makes in all.
	scratchLen float64
	// stride is that of a panel of column points.
	stride int
	// triangle skips the blocks above the diagonal.
	triangle bool
	// mirrors is whether outputs are copied across the diagonal.
	mirrors bool
	// transposes gives each tile all rows, which are whole rows of the output once transposed.
	transposes bool
	// standardises is whether weighted distances may be taken between standardised points.
	standardises bool
	// downwards takes the blocks of a column in turn, so that its points are prepared once.
	downwards bool
	// memberRows is the rows of each of a block's stacked batches, or else 0.
	memberRows int

	blocksPerBatch, blocks int
	blocksPerTask, tasks   int
	work                   time.Duration
}

func clamp(v, a, b int) int { return max(a, min(v, b)) }

// evenly returns the size, at most about most, that cuts n into equal parts.
func evenly(n, most, multiple int) int {
	if n <= most {
		return n
	}
	return schedule.RoundUp(schedule.CeilDiv(n, schedule.CeilDiv(n, most)), multiple)
}

// panelStride avoids large powers of two, which map a panel onto few cache sets.
func panelStride(cols int) int {
	stride := schedule.RoundUp(cols, simd.PanelAlign)
	if stride%64 == 0 {
		stride += simd.PanelAlign
	}
	return stride
}

// tileSize is how many pairs make a tile, in rows of so many columns.
func (s *executable) tileSize(cols, itemSize int) int {
	all, most := max(1, s.columns[pairStage])*itemSize, 2048
	filled := all
	if cols*itemSize >= shortestGridRow && !s.streams {
		filled, most = max(1, s.gridColumns)*itemSize, tileBytes/itemSize
	}
	return min(clamp(tileBytes/filled, 512, most), max(64, ampleScratch/all))
}

func (l *layout) cut(s *executable, shape *shape, domain formula.Axes, symmetric, mirrorsItself bool, itemSize int) {
	// Mirroring an entry takes as long as one exponential, and in float32 or a small matrix longer.
	cost := s.cost[pairStage]
	if simd.InstructionSet() != "avx512" {
		// Narrower vectors slow the arithmetic more than they slow a copy.
		cost *= 1.5
	}
	cheap := cost < 1.3 || cost < 2 && (itemSize == 4 || shape.rows*shape.cols < 1<<18)
	small := shape.cols <= 16 || shape.stacked > 1 || cheap
	*l = layout{rows: shape.rows, cols: shape.cols, mirrors: symmetric && !(mirrorsItself && small)}
	l.triangle = l.mirrors && shape.stacked == 1
	if s.swapped {
		l.rows, l.cols = l.cols, l.rows
		l.transposes = len(s.pairStores) > 0 && s.wide == 0 && l.rows > simd.GridRows
	}
	rowBytes := max(1, s.columns[rowStage]+s.columns[rowSumStage]) * itemSize
	colBytes := max(1, s.columns[colStage]+s.columns[colSumStage]) * itemSize
	rowCost, colCost := s.cost[rowStage]+s.cost[rowSumStage], s.cost[colStage]+s.cost[colSumStage]

	members := 1
	switch {
	case shape.stacked > 1:
		l.tile, l.memberRows = s.tileSize(l.cols, itemSize), l.rows/shape.stacked
		// A block fills a tile at least, and more if that leaves enough blocks to share.
		members = max(l.tile/(l.memberRows*l.cols), shape.stacked/tasksWanted)
		members = min(members, 2*tileBytes/(l.memberRows*rowBytes+l.cols*colBytes))
		members = evenly(shape.stacked, max(1, members), 1)
		l.blockRows, l.blockCols = members*l.memberRows, l.cols
		// The last member reads a whole vector beyond its columns.
		l.stride = panelStride(members*l.cols + simd.PanelAlign)
	case s.streams:
		l.cutStream(s, shape.batches, rowBytes, itemSize)
		l.stride = panelStride(l.blockCols)
	case domain == formula.Pairs:
		l.tile = s.tileSize(l.cols, itemSize)
		l.cutPairs(s, shape.batches, rowBytes, colBytes, itemSize)
		l.stride = panelStride(l.blockCols)
	default:
		most := clamp(tileBytes/rowBytes, min(512, panelBytes/rowBytes+1), 4096)
		multiple := min(most, simd.PanelAlign)
		if s.widest == 1 {
			// Chains are slow on what is left after their whole blocks.
			most, multiple = max(most, min(tileBytes/3/itemSize, panelBytes/rowBytes)), min(most, 256)
			// Single columns are read in place, and most of their steps stay in registers.
			rowCost /= 3
		}
		l.blockRows, l.blockCols, l.stride = evenly(l.rows, most, multiple), 1, simd.PanelAlign
	}

	l.tileRows = l.rowsOfTile(s)
	points := schedule.RoundUp(l.blockRows, min(l.blockRows, simd.PanelAlign))
	l.room = [stages]int{
		importStage: 1, rowStage: points, rowSumStage: points, colStage: l.stride, colSumStage: l.stride,
		pairStage: max(schedule.RoundUp(l.tileRows*l.blockCols, simd.PanelAlign)+simd.PanelAlign, simd.LocalLen),
	}
	for stage, room := range l.room {
		l.scratchLen += float64(s.columns[stage]) * float64(room)
	}
	l.rowBlocks, l.colBlocks = schedule.CeilDiv(l.rows, l.blockRows), schedule.CeilDiv(l.cols, l.blockCols)
	// Their bits depend on the block, so a symmetric matrix must be mirrored.
	l.standardises = l.mirrors == symmetric && shape.stacked == 1 &&
		(l.blockRows >= weightedPoints || l.colBlocks == 1 && l.rows >= 2*weightedPoints)
	// An output is better written along its rows.
	l.downwards = !l.triangle && len(s.pairStores) == 0 && !s.streams && s.wide == 0
	l.blocksPerBatch = l.rowBlocks * l.colBlocks
	if l.triangle {
		l.blocksPerBatch = l.rowBlocks * (l.rowBlocks + 1) / 2
	}
	l.blocks = l.blocksPerBatch * shape.batches

	rows, cols := float64(l.blockRows), float64(l.blockCols)
	const blockOverhead = 100
	blockCost := blockOverhead + (rows*rowCost+cols*float64(members)*colCost+rows*cols*s.cost[pairStage])*float64(itemSize)/8
	l.work = time.Duration(min(blockCost*float64(l.blocks), float64(time.Hour)))
	l.blocksPerTask = clamp(schedule.CeilDiv(l.blocks, tasksWanted), int(shortestTask/blockCost)+1, int(longestTask/blockCost))
	if sums := l.blockCols * s.summed(colSumStage); sums > 0 {
		l.blocksPerTask = clamp(mostPartialSums/sums, 1, l.blocksPerTask)
	}
	l.tasks = schedule.CeilDiv(l.blocks, l.blocksPerTask)
}

func (l *layout) rowsOfTile(s *executable) int {
	rows := l.tile / l.blockCols
	// Joining points is bound by loads, which more rows share. That is worth more
	// than the level-1 cache, unless there are many buffers to fill.
	switch roomy := s.gridColumns <= 32; {
	case l.memberRows > 0:
		rows = max(1, rows/l.memberRows) * l.memberRows
	case l.transposes:
		rows = l.rows
	case l.blockRows < simd.GridRows && s.spreads > 0 && l.blockCols >= longRow:
		rows = 1
	case s.widestPanel >= 32 || s.widestPanel >= 8 && roomy:
		rows = max(1, rows/simd.RowMultiple) * simd.RowMultiple
	case rows > 4 || s.widestPanel > 0 && roomy || s.spreads > 0 && !s.streams && !s.draws:
		rows = max(4, rows&^3)
	}
	return clamp(rows, 1, l.blockRows)
}

func (l *layout) cutPairs(s *executable, batches, rowBytes, colBytes, itemSize int) {
	// Each block prepares its column points again, so wide points want tall blocks.
	mostRows := clamp(2*panelBytes/rowBytes, 24, max(clamp(4*s.widest, 128, 256), 2*l.tile/l.cols))
	mostCols := min(l.tile, max(4096/itemSize, l.tile/min(l.rows, 8)))
	if l.rows >= 8 && s.widestPanel < 32 && !s.draws && s.summed(rowSumStage)+s.summed(colSumStage) == 0 {
		// Reading or writing a matrix in long runs gains more than the level-1 cache does.
		mostCols = max(mostCols, min(runBytes, panelBytes/2/max(1, s.gridColumns))/itemSize)
	}
	if l.transposes {
		mostCols = l.tile / l.rows
	}
	mostCols = max(simd.PanelAlign*4, min(mostCols, 2*panelBytes/colBytes)) / 64 * 64
	mostRows = clamp(int(longestTask/(float64(mostCols)*s.cost[pairStage]+1)), 4, mostRows)
	if s.wide > 0 && s.widestPanel < gramWidth {
		// No panel outlives its use, so only time and the distances bound a block.
		area := min(gramSide*gramSide*4/float64(s.wide), 10*longestTask/s.cost[pairStage])
		mostRows = clamp(int(math.Sqrt(area)), simd.PanelAlign, clamp(min(l.rows, l.cols)/4+simd.PanelAlign, gramSide, gramSide*3/2))
		if mostCols = mostRows; mostRows == gramSide && l.rows > 2*gramSide {
			// Three by three blocks would not share evenly, and rows need no room in the panel.
			mostRows = gramSide * 3 / 2
		}
		if batches == 1 && max(l.rows, l.cols) <= mostRows && l.rows >= 2*simd.RowMultiple {
			// One block would leave the other cores idle.
			mostRows = schedule.RoundUp(schedule.CeilDiv(l.rows, 2), simd.RowMultiple)
		}
	}
	if l.triangle {
		// Small blocks waste less above the diagonal.
		side := clamp(l.rows/5, 48, min(mostCols, 4*mostRows, 256))
		if s.wide > 0 {
			side = clamp(l.rows/3, side, mostCols)
		}
		l.blockRows = evenly(l.rows, side, simd.PanelAlign)
		l.blockCols = l.blockRows
		return
	}
	// A flat matrix is cut between its columns alone, so that one worker reads each column point.
	flat := l.cols >= 64*l.rows && l.rows*l.cols >= 1<<14 && s.wide == 0 && !s.draws && batches == 1
	if flat {
		mostCols = min(mostCols, max(256, l.cols/16))
	}
	if l.rows <= fewRows && s.wide == 0 {
		// Packing the panel is most of the work, and is faster near the level-1 cache.
		mostCols = min(mostCols, max(64, panelBytes/4/colBytes/64*64))
	}
	l.blockCols = evenly(l.cols, mostCols, 2*simd.PanelAlign)
	// A small call still needs enough blocks to share evenly.
	shortest := int(shortestTask/(float64(l.blockCols)*s.cost[pairStage]+1)) + 1
	balanced := l.rows * schedule.CeilDiv(l.cols, l.blockCols) * batches / tasksWanted
	if l.blockCols < l.cols || batches > 1 || s.wide > 0 {
		// Otherwise a worker prepares the column points only once.
		shortest = max(shortest, 2*s.widest)
	}
	if flat || l.transposes {
		shortest = l.rows
	}
	l.blockRows = evenly(l.rows, min(mostRows, max(balanced, shortest, simd.RowMultiple)), 4)
}

// cutStream makes tiles of whole rows or of part of one, which need no copying.
func (l *layout) cutStream(s *executable, batches, rowBytes, itemSize int) {
	l.tile = s.tileSize(l.cols, itemSize)
	if l.blockCols = evenly(l.cols, 2*l.tile, 4*simd.PanelAlign); l.blockCols < l.cols || l.cols >= l.tile/4 {
		l.tile = l.blockCols
	}
	// Sums for the columns are paid for once a block, so blocks are tall.
	tileRows := l.tile / l.blockCols
	balanced := l.rows * schedule.CeilDiv(l.cols, l.blockCols) * batches / tasksWanted
	most := min(clamp(balanced, max(4*tileRows, 16), 64*tileRows), max(tileRows, panelBytes/8/rowBytes))
	l.blockRows = evenly(l.rows, most, tileRows)
}

// place says which block a worker is on.
type place struct {
	batch, rowBlock, colBlock int
}

// locate finds a block by its number.
func (l *layout) locate(index int) place {
	p := place{batch: index / l.blocksPerBatch}
	index %= l.blocksPerBatch
	if l.downwards {
		p.colBlock, p.rowBlock = index/l.rowBlocks, index%l.rowBlocks
		return p
	}
	if !l.triangle {
		p.rowBlock, p.colBlock = index/l.colBlocks, index%l.colBlocks
		return p
	}
	p.rowBlock = int((math.Sqrt(float64(8*index+1)) - 1) / 2)
	p.colBlock = index - p.rowBlock*(p.rowBlock+1)/2
	return p
}
