package norm

import (
	"math"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// measure fills the state for the current slab, and returns its weighted total.
// Unless each has no data, it also writes the losses there.
func (w *work) measure(each tile.Array) (float64, error) {
	sums, peaks := w.halves()
	w.scaled, w.slopesIn, w.spare = false, 0, w.spare[:0]
	if w.extreme() {
		return w.finish(w.findPeaks(sums), each)
	}
	// High powers seldom stay in range.
	if math.Abs(w.Ord) <= mostProducts {
		total, err := w.finish(w.addPlainTerms(sums), each)
		if err != nil || w.Ord == 0 || int(w.summary[1]) == w.groups*w.parts() {
			return total, err
		}
	}
	w.scaled, w.slopesIn = true, 0
	if err := w.findPeaks(peaks); err != nil {
		return 0, err
	}
	return w.finish(w.addTerms(sums, w.narrowed(peaks)), each)
}

// addPlainTerms sums the terms as they are. If a gradient has room, it leaves
// their slopes there, so that backward need not read x and y or take powers again.
func (w *work) addPlainTerms(sums tile.Array) error {
	cheap := (w.Ord == 1 || w.Ord == 2) && w.Grid.rank() == 0
	if w.Ord >= 1 && !w.Complex && (!cheap || w.spans(ofX) && w.spans(ofY)) {
		for _, gradient := range [...]int{ofGradY, ofGradX} {
			if w.arrays[gradient].Data != nil && w.spans(gradient) {
				w.slopesIn = gradient
			}
		}
	}
	return w.addTerms(sums)
}

// addTerms sums the terms, in units of the peaks if they are given.
func (w *work) addTerms(sums tile.Array, peaks ...tile.Array) error {
	p := pass{job: addTerms, scaled: w.scaled, slopes: w.slopesIn != 0, onGrid: w.Grid.rank() > 0}
	sum := func(into tile.Array) error {
		p := w.elementInputs(p, append(append(make([]tile.Array, 0, 2), peaks...), into))
		if p.slopes {
			w.addElements(w.slopesIn, formula.Pairs)
		}
		return w.run(p, nil)
	}
	if p.onGrid {
		return w.sumOverGrid(sums, sum)
	}
	return sum(sums)
}

// backward writes the current slab's gradients, from its state.
func (w *work) backward(cotangent tile.Array) error {
	sums, peaks := w.halves()
	w.spare = w.spare[:0]
	seeds := min(cotangent.Count(), w.groups)
	if cotangent.ItemSize != w.stateSize {
		wide := w.fresh(w.stateSize)
		convert[float64, float32](wide, cotangent, seeds)
		cotangent = wide
	}
	bySum := w.fresh(w.stateSize)
	w.groupInputs()
	w.operands = append(w.operands, w.column(cotangent, seeds))
	w.addColumns(bySum)
	if err := w.run(pass{job: backwardFinish, scaled: w.scaled}, w.params[:]); err != nil {
		return err
	}

	perGroup := append(make([]tile.Array, 0, 3), w.narrowed(bySum))
	switch {
	case w.extreme():
		// A count may be beyond single precision.
		peaks, ties := w.narrowed(sums), w.fresh(w.stateSize)
		if err := w.overElements(pass{job: countTies, scaled: true}, peaks, ties); err != nil {
			return err
		}
		perGroup = append(perGroup[:0], peaks, perGroup[0], w.narrowed(ties))
	case w.scaled:
		perGroup = append(perGroup[:0], w.narrowed(peaks), perGroup[0])
	}
	p := pass{job: backwardTerms, scaled: w.scaled || w.extreme(), slopes: w.slopesIn != 0}
	for k := range p.wanted {
		p.wanted[k] = w.arrays[inputs+k].Data != nil
	}
	write := func() error {
		p := w.elementInputs(p, perGroup)
		if p.slopes {
			w.addElements(w.slopesIn, formula.Pairs)
		}
		for k, axes := range [...]formula.Axes{p.x, p.y, p.w} {
			if p.wanted[k] {
				w.addElements(inputs+k, axes)
			}
		}
		return w.run(p, nil)
	}
	// The stored slopes are those of x − y, so only the norm of y needs neighbours again.
	if p.onGrid = w.Grid.rank() > 0 && (!p.slopes || w.Relative && p.wanted[ofY]); p.onGrid {
		return w.eachRegion(0, write)
	}
	return write()
}

func (w *work) run(p pass, params []float64) error {
	if p.Norm = w.Norm; p.onGrid {
		params = w.region.isEnd[:w.Grid.rank()]
	}
	return passes.Of(p).Run(w.ctx, params, w.operands...)
}

// elementInputs starts the operands of a pass over the elements.
func (w *work) elementInputs(p pass, perGroup []tile.Array) pass {
	p.x, p.y, p.w, p.groups = w.axes()
	if w.groups == 1 && p.job == addTerms && !p.scaled {
		p.groups = formula.Fixed
	}
	w.operands = w.operands[:0]
	w.addElements(ofX, p.x)
	w.addElements(ofY, p.y)
	if w.Weighted {
		w.addElements(ofW, p.w)
	}
	if p.onGrid {
		w.addNeighbours()
	}
	for _, a := range perGroup {
		for k := range w.parts() {
			w.operands = append(w.operands, w.view(skip(a, k*w.groups), ofGroups, p.groups))
		}
	}
	return p
}

func (w *work) addElements(operand int, axes formula.Axes) {
	a := w.view(w.arrays[operand], operand, axes)
	if w.operands = append(w.operands, a); w.hasParts(operand) {
		a.Data = unsafe.Add(a.Data, w.imaginary[operand])
		w.operands = append(w.operands, a)
	}
}

func (w *work) overElements(p pass, perGroup ...tile.Array) error {
	return w.run(w.elementInputs(p, perGroup), nil)
}

func (w *work) findPeaks(peaks tile.Array) error {
	found, n := peaks, w.groups*w.parts()
	if size := w.arrays[ofX].ItemSize; size != peaks.ItemSize {
		found = w.fresh(size)
	}
	if found.ItemSize == 4 {
		lowest[float32](found, n)
	} else {
		lowest[float64](found, n)
	}
	err := w.overElements(pass{job: findPeaks}, found)
	if found.Data != peaks.Data {
		convert[float64, float32](peaks, found, n)
	}
	return err
}

// groupInputs starts the operands of a pass over the groups.
func (w *work) groupInputs() {
	sums, peaks := w.halves()
	w.operands = w.operands[:0]
	if w.addColumns(sums); w.scaled {
		w.addColumns(peaks)
	}
}

func (w *work) addColumns(a tile.Array) {
	for k := range w.parts() {
		w.operands = append(w.operands, w.column(skip(a, k*w.groups), w.groups))
	}
}

// finish turns the sums into losses, unless summing failed.
func (w *work) finish(failure error, each tile.Array) (float64, error) {
	if failure != nil {
		return 0, failure
	}
	w.groupInputs()
	summary := w.column(tile.Array{Data: unsafe.Pointer(&w.summary), ItemSize: 8}, 1)
	summary.Shape[1] = len(w.summary)
	w.operands = append(w.operands, summary)
	losses := each
	if each.Data != nil {
		if each.ItemSize != w.stateSize {
			losses = w.fresh(w.stateSize)
		}
		w.operands = append(w.operands, w.column(losses, w.groups))
	}
	p := pass{job: finish, scaled: w.scaled, each: each.Data != nil, single: w.arrays[ofX].ItemSize == 4}
	err := w.run(p, w.params[:])
	if losses.Data != each.Data {
		convert[float32, float64](each, losses, w.groups)
	}
	return w.summary[0], err
}

// halves returns those of the state.
func (w *work) halves() (sums, peaks tile.Array) {
	sums = tile.Array{Data: unsafe.Pointer(&w.state[0]), ItemSize: w.stateSize}
	return sums, skip(sums, w.parts()*w.groups)
}

// fresh returns a number for each part of each group, until spare is emptied.
func (w *work) fresh(itemSize int) tile.Array {
	used, n := len(w.spare), w.groups*w.parts()*itemSize/8+1
	if cap(w.spare) < used+n {
		// What was handed out stays where it is.
		w.spare = make([]float64, 0, 2*used+n)
	}
	w.spare = w.spare[:used+n]
	return tile.Array{Data: unsafe.Pointer(&w.spare[used]), ItemSize: itemSize}
}

// narrowed returns a in the precision of the elements.
func (w *work) narrowed(a tile.Array) tile.Array {
	if a.ItemSize == w.arrays[ofX].ItemSize {
		return a
	}
	narrow := w.fresh(4)
	convert[float32, float64](narrow, a, w.groups*w.parts())
	return narrow
}

func convert[To, From simd.Float](dst, src tile.Array, n int) {
	to := unsafe.Slice((*To)(dst.Data), n)
	for k, v := range unsafe.Slice((*From)(src.Data), n) {
		to[k] = To(v)
	}
}

// lowest sets the first n elements of a to −∞.
func lowest[T simd.Float](a tile.Array, n int) {
	values := unsafe.Slice((*T)(a.Data), n)
	values[0] = T(math.Inf(-1))
	simd.For[T]().Copy(values, values[:1])
}
