// Package lower compiles a kernel or mean, for inputs of given widths, into a
// plan: formula programs, with calls of users' functions between them.
//
// This package takes every decision about a plan. A host, which is package evaluate
// or Python, only carries out its steps in order. The widths of users' results are not
// known beforehand, so a plan guesses them, and has Expect steps before anything relies on a
// guess. If one is not met, the host reports what it saw, and gets a new plan or an error.
package lower

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Job is what a plan computes.
type Job string

// Matrix and MatVec keep structure where there is any. The result of MatVec is
// then the matrix, for the host to multiply. Dense and DenseMatVec ignore it.
// Elwise also evaluates a mean.
const (
	Matrix      Job = "matrix"
	Dense       Job = "dense"
	Elwise      Job = "elwise"
	MatVec      Job = "matvec"
	DenseMatVec Job = "dense matvec"
)

// Wanted is what the host will ask the gradients of a plan's results for. A
// framework that differentiates its own steps needs nothing.
type Wanted int

// Inputs includes Params.
const (
	Nothing Wanted = iota
	Params
	Inputs
)

// Request is all that a plan depends on, but for the expression.
type Request struct {
	Job Job
	// X, Y and V are numbers of columns.
	X, Y, V int
	// Same says that y is the very same object as x.
	Same bool
	// Apart says that x and y are different observations even where their
	// values agree, as are two blocks of one array. Noise does not join them.
	Apart    bool
	Gradient Wanted
	// Directions, if set, is a JSON list of formula.Direction among the slots. The program
	// of a Dense job then has an output more for each, with that derivative.
	Directions string
}

// Widths has the number of columns that a user's function returns, by Call.Key.
type Widths map[string]int

// Observation is the width that a call's result had in the present evaluation.
type Observation struct {
	Key   string
	Width int
	// Name is what messages call the function.
	Name string
}

// The registers that a host fills. Each step adds one more. Probe is any one
// point of one column, for programs that depend on parameters alone.
const (
	X = iota
	Y
	V
	Probe
	Given
)

// Plan is a list of steps, and what to make of their results.
type Plan struct {
	Steps  []Step `json:"steps"`
	Result Result `json:"result"`
	// Chunk, if set, is how many points of an Elwise job to take at a time, so
	// that the wide results of calls stay small.
	Chunk int `json:"chunk"`
	// Widths are the guesses to compile with next time.
	Widths Widths `json:"widths"`
}

// Step does one thing with some registers: it has a Program, a Call or an Expect.
type Step struct {
	Inputs  []int            `json:"inputs"`
	Program *formula.Program `json:"program,omitempty"`
	// Params are the positions of the program's parameters among algebra.Slots.
	Params []int `json:"params"`
	// Complaint, if set, is the error to give if the program's output is not all zeros. The
	// host adds the first other value. One that cannot see values skips the step.
	Complaint string `json:"complaint"`
	Call      *Call  `json:"call,omitempty"`
	// Expect has the widths that the inputs must have for the plan to go on.
	Expect []int `json:"expect"`
	// Active has the positions among Inputs that the wanted gradients pass through.
	Active []int `json:"active"`
}

// Method is how an object is called.
type Method string

// Points maps each point to a point. The others are a kernel's.
const (
	Points   Method = "points"
	Pairwise Method = "pairwise"
	Paired   Method = "elwise"
)

// Call evaluates an object, or one of its derivatives.
type Call struct {
	Slot     algebra.Slot `json:"slot"`
	Method   Method       `json:"method"`
	Partials []Partial    `json:"partials"`
	// Swapped asks for the transpose of a Pairwise result.
	Swapped bool `json:"swapped"`
	// Exact says that the object takes its own Partials. For any other, the host does.
	Exact bool `json:"exact"`
	// Key is shared by the calls whose results must have the same width.
	Key string `json:"key"`
}

// Partial is a derivative by one column of one argument.
type Partial struct {
	Arg    int `json:"arg"`
	Column int `json:"column"`
}

// Result names the registers that make up the result, with 0 for absent parts.
// If all are absent, it is a matrix of zeros.
type Result struct {
	// Array is a dense matrix, a column, or the product with V.
	Array int `json:"array"`
	// Constant is the one entry of a constant matrix.
	Constant int `json:"constant"`
	// Otherwise the matrix is diag(Diagonal) + Left·diag(Weights)·Rightᵀ.
	Diagonal int `json:"diagonal"`
	Left     int `json:"left"`
	Right    int `json:"right"`
	Weights  int `json:"weights"`
}
