// Package lower compiles a kernel or mean, for inputs of given widths, into formula
// programs with calls of users' functions between them, and drives their evaluation.
//
// The driver is [Next], a state machine that takes every decision. It hands a host, which
// is package evaluate or Python, a round of steps to answer. A program cannot be written
// until the widths of its inputs are known, so a round ends where it has called users'
// functions: the host reports the widths of their results, and gets the next round or an
// error. No step is asked for twice. A round depends on nothing but the expression's
// shape, the request and those widths, so hosts cache it.
package lower

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Job is what an evaluation computes.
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

// Request is all that the first round depends on, but for the expression.
type Request struct {
	Job Job
	// X, Y and V are numbers of columns.
	X, Y, V int
	// Same says that y is the very same object as x.
	Same bool
	// Apart says that x and y are different observations even where their
	// values agree, as are two blocks of one array. Noise does not join them.
	Apart bool
	// Gradient asks for a reverse pass to the parameters, and with ByInputs to x and y too.
	// A framework that differentiates its own steps needs none.
	Gradient, ByInputs bool
	// Directions, if set, is a JSON list of formula.Direction among the slots. The program
	// of a Dense job then has an output more for each, with that derivative.
	Directions string
}

// The registers that a host fills first. It appends each step's result to them. Probe
// is any one point of one column, for programs that depend on parameters alone.
const (
	X = iota
	Y
	V
	Probe
	Given
)

// Round is the steps that a host can answer without reporting back.
type Round struct {
	Steps []Step `json:"steps"`
	// Chunk, if the first round sets it, is how many points of an Elwise job to evaluate
	// at a time, so that the wide results of calls stay small.
	Chunk int `json:"chunk"`

	// Report has the registers whose widths decide the next round. The last round has
	// none, and has the fields after Receipt instead.
	Report  []int   `json:"report"`
	Receipt Receipt `json:"receipt"`

	// Output gives a dense matrix, a column, or the product with V. It has no register,
	// since the host may want it in memory of its own, or only its gradient.
	Output *Step `json:"output"`
	// Structure is the result if there is no Output.
	Structure Structure `json:"structure"`
	// Reverse is set if the request wants a gradient.
	Reverse *Reverse `json:"reverse"`
}

// Receipt is what Next must know of an earlier round. A host reads only Guess.
type Receipt struct {
	// Steps has a digest of each step, and Keys the Call.Key of each that is reported.
	Steps, Keys []string
	// Guess has the widths that Next expects the host to report.
	Guess []int
}

// Report is a host's answer to a round.
type Report struct {
	Receipt Receipt
	// Widths has the width of each register of Round.Report, and Names what
	// messages call the function that filled it.
	Widths []int
	Names  []string
}

// Step asks for the result of a Program or of a Call on some registers.
type Step struct {
	Inputs  []int            `json:"inputs"`
	Program *formula.Program `json:"program,omitempty"`
	// Params are the positions of the program's parameters among algebra.Slots.
	Params []int `json:"params,omitempty"`
	// Complaint, if set, is the error to give if the program's output is not all zeros. The
	// host adds the first other value. One that cannot see values ignores it.
	Complaint string `json:"complaint,omitempty"`
	Call      *Call  `json:"call,omitempty"`
	// Like is for the programs of Reverse. It has a register for each output, of that output's shape.
	Like []int `json:"like,omitempty"`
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

// Structure names the registers that make up a matrix, with 0 for absent parts.
// If all are absent, it is a matrix of zeros.
type Structure struct {
	// Constant is the one entry of a constant matrix.
	Constant int `json:"constant"`
	// Otherwise the matrix is diag(Diagonal) + Left·diag(Weights)·Rightᵀ.
	Diagonal int `json:"diagonal"`
	Left     int `json:"left"`
	Right    int `json:"right"`
	Weights  int `json:"weights"`
}

// Reverse is the reverse pass. The host first appends to its registers the cotangent of
// Output, or that of each part that Structure has, in the order of its fields.
type Reverse struct {
	// A program among Steps has a result for each of Like. If it has Params, their gradients
	// come before those, as one float64 vector.
	//
	// A call has weights as one more input, in the shape of its result. It gives a column, with the
	// weighted sum for each point that its last partial moves. So no Jacobian is ever held.
	Steps []Step `json:"steps"`
	// Terms add up to the gradients of the parameters.
	Terms []Term `json:"terms"`
	// X and Y are the registers of the inputs' gradients, or 0. If y is x, X has both parts.
	X int `json:"x"`
	Y int `json:"y"`
}

// Term is a share of a slot's gradient: the entries of a register from First on.
type Term struct {
	Slot     int `json:"slot"`
	Register int `json:"register"`
	First    int `json:"first"`
}
