package formula

// Direction moves one column of some parameters together.
type Direction struct {
	// Params are positions among a program's parameters.
	Params []int
	Column int
	// Log moves the logarithm of the value.
	Log bool
}

// Jacobian returns a program with one output extended by that output's
// derivative in each direction. opaque may be nil.
func (p *Program) Jacobian(directions []Direction, opaque Opaque) *Program {
	output := p.Outputs[0]
	jacobian := *p
	jacobian.Outputs = []*Expr{output}
	for _, direction := range directions {
		total := output.graph.Const(0)
		for _, k := range direction.Params {
			param := p.Params[k].Input
			derivative := output.Derivative(param, direction.Column, opaque)
			if direction.Log {
				derivative = derivative.Mul(param.Take(direction.Column))
			}
			total = total.Add(derivative)
		}
		jacobian.Outputs = append(jacobian.Outputs, total.Spread(output.Axes, output.Width))
	}
	return &jacobian
}
