package structure

import "math"

// Kinds of the operands and results that only a Recipe has.
const (
	indices Kind = "indices"
	plain   Kind = "array"
	// factored is a dense matrix that is given by its lower Cholesky factor.
	factored Kind = "factored"
)

// Form is all that rules know of a matrix. It has these arrays, in order: the
// entries, the diagonal as a vector, or the number that fills it (a Zero too);
// and then those of Left, Middle and Right that have a width.
type Form struct {
	Kind Kind `json:"kind"`
	Rows int  `json:"rows"`
	Cols int  `json:"cols"`
	// The factors' numbers of columns. Middle is asVector if it is diagonal, and
	// Right is noFactor if it is the left factor again.
	Left   int `json:"left"`
	Middle int `json:"middle"`
	Right  int `json:"right"`
}

const (
	noFactor = -1
	asVector = -2
)

// FactorForm is all that rules know of a Factor.
type FactorForm struct {
	Root Kind `json:"root"`
	// Rank is that of the ridge, or noFactor.
	Rank int `json:"rank"`
	// Exact is whether it has neither jitter nor ignored structure.
	Exact bool `json:"exact"`
}

// Request asks how to do an operation.
type Request struct {
	Operation string
	Operands  []Form
	Number    float64
	// Factor is that of the first operand, if the caller has kept one. Its arrays come last.
	Factor *FactorForm
	// Epsilon is the jitter for factorisations. It may grow tenfold until it is Growth times that.
	Epsilon, Growth float64
	// These are as in an Engine.
	Single, Blind bool
	Attempt       int
}

// Recipe is how to do an operation, on any arrays of the forms that were asked about.
type Recipe struct {
	Steps []Instruction `json:"steps"`
	// Outputs are the numbers of the values that make up Result.
	Result  Form  `json:"result"`
	Outputs []int `json:"outputs"`
	// Factor, if there is one, is worth keeping, with the values in Kept.
	Factor *FactorForm `json:"factor"`
	Kept   []int       `json:"kept"`
	// After a step fails with one of these faults, the next attempt may succeed.
	Retry []Fault `json:"retry"`
}

// recorder applies a rule to the operands of a request.
type recorder struct {
	Engine
	trace
	request Request
	recipe  Recipe
	// The operands, and the Factor of a that came with them.
	a, b, c Matrix
	given   Factor
}

// Record returns the recipe for a request.
func Record(request Request) (Recipe, error) {
	r := &recorder{request: request, trace: trace{known: map[traceKey]int{}}}
	r.Engine = Engine{Backend: &r.trace, Single: request.Single, Blind: request.Blind, Attempt: request.Attempt}
	operands := []*Matrix{&r.a, &r.b, &r.c}
	for k, form := range request.Operands {
		*operands[k] = r.operand(form)
		if root := operands[k].Values; form.Kind == factored {
			*operands[k] = dense(r.dot(root, r.t(root)))
			if k == 0 {
				r.given.Root = filled(Lower, root)
			}
		}
	}
	if request.Factor != nil {
		r.given = r.factorOperand(*request.Factor)
	}
	if r.err == nil {
		r.emit(rules[request.Operation](r))
	}
	if r.err != nil {
		return Recipe{}, r.err
	}
	r.recipe.Steps = r.finish(r.recipe.Outputs, r.recipe.Kept)
	r.recipe.Retry = append([]Fault{}, r.retryOn...)
	return r.recipe, nil
}

func (r *recorder) vectorInput(n int) Array { return r.unary(opFromVector, r.input(n, 1)) }

func (r *recorder) operand(form Form) Matrix {
	a := Matrix{Kind: form.Kind, Rows: form.Rows, Cols: form.Cols}
	switch form.Kind {
	case Zero:
		r.input(1, 1)
	case Constant:
		a.Values = r.unary(opFromNumber, r.input(1, 1))
	case Diagonal, Woodbury, indices:
		a.Values = r.vectorInput(a.Rows)
	case Dense, Lower, Upper, factored:
		a.Values = r.input(a.Rows, a.Cols)
	}
	if form.Kind != LowRank && form.Kind != Woodbury {
		return a
	}
	a.Left = r.input(a.Rows, form.Left)
	if form.Middle == asVector {
		a.Middle = r.vectorInput(form.Left)
	} else if form.Middle != noFactor {
		a.Middle = r.input(form.Left, form.Middle)
	}
	if a.Right = a.Left; form.Right != noFactor {
		a.Right = r.input(a.Cols, form.Right)
	}
	return r.Checked(a)
}

func (r *recorder) factorOperand(form FactorForm) (f Factor) {
	n, k := r.a.Rows, form.Rank
	if form.Root == Lower {
		f.Root = filled(Lower, r.input(n, n))
	} else {
		f.Root = diagonal(r.input(n, 1))
	}
	if k != noFactor {
		f.ridge = ridge{r.input(n, k), r.input(k, k), r.input(k, k), r.input(k, k), r.input(k, k), r.input(1, 1)}
	}
	return f
}

// keep offers a new Factor to the caller.
func (r *recorder) keep(f Factor, exact bool) Factor {
	if r.err != nil {
		return Factor{}
	}
	r.recipe.Factor, r.recipe.Kept = &FactorForm{f.Root.Kind, noFactor, exact}, numbersOf(f.Root.Values)
	if !f.basis.absent() {
		r.recipe.Factor.Rank = f.basis.Cols
		r.recipe.Kept = append(r.recipe.Kept, numbersOf(f.basis, f.tail, f.gram, f.update, f.mix, f.logDet)...)
	}
	return f
}

func numbersOf(arrays ...Array) (numbers []int) {
	for _, array := range arrays {
		number, _ := array.Data.(int)
		numbers = append(numbers, number)
	}
	return numbers
}

// factor returns the Factor of the first operand.
func (r *recorder) factor() Factor {
	if !r.given.Root.Values.absent() {
		return r.given
	}
	methods := Methods(r.a, r.jitters())
	f, _ := r.Factorize(r.a, methods, false)
	return r.keep(f, methods[r.Attempt] == Method{})
}

func (r *recorder) exactFactor() Factor {
	if given := r.request.Factor; given != nil && given.Exact {
		return r.given
	}
	return r.keep(r.FactorizeExactly(r.a), true)
}

// jitters returns what to add to the diagonal of the first operand, in the order to try.
func (r *recorder) jitters() (jitters []Jitter) {
	if r.a.Kind == Diagonal || r.a.Kind == Woodbury {
		jitters = append(jitters, Jitter{})
	}
	// Epsilon would swamp a matrix with tiny entries, and be lost on one with huge entries.
	epsilon, unbounded := r.request.Epsilon, math.Inf(1)
	jitters = append(jitters, Jitter{epsilon, 1e4 * epsilon})
	for growth := 1.0; growth == 1 || growth < 10*min(r.request.Growth, 1e30); growth *= 10 {
		jitters = append(jitters, Jitter{growth * epsilon, unbounded})
	}
	return append(jitters, Jitter{unbounded, epsilon})
}

// emit makes a the result.
func (r *recorder) emit(a Matrix) {
	form, arrays := Form{a.Kind, a.Rows, a.Cols, noFactor, noFactor, noFactor}, []Array{}
	switch a.Kind {
	case Zero:
		arrays = append(arrays, r.unary(opToNumber, r.number(0)))
	case Constant:
		arrays = append(arrays, r.unary(opToNumber, a.Values))
	case Diagonal, Woodbury:
		arrays = append(arrays, r.unary(opToVector, a.Values))
	case Dense, Lower, Upper, plain:
		arrays = append(arrays, a.Values)
	}
	if a.Kind == LowRank || a.Kind == Woodbury {
		if form.Left, form.Middle = a.rank(), a.rank(); a.weighted() {
			form.Middle, a.Middle = asVector, r.unary(opToVector, a.Middle)
		}
		if arrays = append(arrays, a.Left, a.Middle); a.Right != a.Left {
			form.Right, arrays = a.rank(), append(arrays, a.Right)
		}
	}
	r.recipe.Result, r.recipe.Outputs = form, numbersOf(arrays...)
}
