package formula

import (
	"encoding/json"
	"strconv"
)

// encoded is a program as hosts hold and replay it. Nodes refer to earlier
// nodes by position. The first ones are the parameters, then the arrays.
type encoded struct {
	Params    int           `json:"params"`
	Arrays    int           `json:"arrays"`
	Symmetric bool          `json:"symmetric"`
	Outputs   []int         `json:"outputs"`
	Nodes     []encodedNode `json:"nodes"`
}

type encodedNode struct {
	Op    Op    `json:"op"`
	Args  []int `json:"args,omitempty"`
	Axes  Axes  `json:"axes"`
	Width int   `json:"width"`
	// Constants are text, because JSON has no infinity.
	Value    string   `json:"value,omitempty"`
	Single   string   `json:"single,omitempty"`
	Columns  []int    `json:"columns,omitempty"`
	Function Function `json:"function,omitzero"`
	Name     string   `json:"name,omitempty"`
	Domain   Domain   `json:"domain,omitempty"`
}

// Nodes lists the expressions of p in the order of its encoding.
func (p *Program) Nodes() []*Expr {
	var roots []*Expr
	for _, param := range p.Params {
		roots = append(roots, param.Input)
	}
	return Sorted(append(append(roots, p.Arrays...), p.Outputs...)...)
}

// MarshalJSON encodes p.
func (p *Program) MarshalJSON() ([]byte, error) {
	out := encoded{Params: len(p.Params), Arrays: len(p.Arrays), Symmetric: p.Symmetric}
	position := map[*Expr]int{}
	positions := func(exprs []*Expr) (found []int) {
		for _, e := range exprs {
			found = append(found, position[e])
		}
		return found
	}
	for k, e := range p.Nodes() {
		position[e] = k
		node := encodedNode{
			Op: e.Op, Args: positions(e.Args), Axes: e.Axes, Width: e.Width, Columns: e.Columns, Function: e.Function,
		}
		if e.Op == OpConst {
			node.Value = strconv.FormatFloat(e.Value, 'g', -1, 64)
			node.Single = strconv.FormatFloat(e.Single, 'g', -1, 64)
		}
		if k < len(p.Params) {
			node.Name, node.Domain = p.Params[k].Name, p.Params[k].Domain
		}
		out.Nodes = append(out.Nodes, node)
	}
	out.Outputs = positions(p.Outputs)
	return json.Marshal(out)
}

// UnmarshalJSON decodes what MarshalJSON of the same build wrote.
func (p *Program) UnmarshalJSON(text []byte) error {
	var in encoded
	if err := json.Unmarshal(text, &in); err != nil {
		return err
	}
	g := NewGraph()
	exprs := make([]*Expr, len(in.Nodes))
	lookUp := func(positions []int) (found []*Expr) {
		for _, k := range positions {
			found = append(found, exprs[k])
		}
		return found
	}
	for k, node := range in.Nodes {
		e := Expr{Op: node.Op, Args: lookUp(node.Args), Axes: node.Axes, Width: node.Width}
		e.Columns, e.Function = node.Columns, node.Function
		switch node.Op {
		case OpInput:
			e.Index = g.nextIndex()
		case OpConst:
			var err error
			if e.Value, err = strconv.ParseFloat(node.Value, 64); err != nil {
				return err
			}
			if e.Single, err = strconv.ParseFloat(node.Single, 64); err != nil {
				return err
			}
		}
		exprs[k] = g.intern(e)
	}
	inputs := in.Params + in.Arrays
	*p = Program{Arrays: exprs[in.Params:inputs:inputs], Outputs: lookUp(in.Outputs), Symmetric: in.Symmetric}
	for k, node := range in.Nodes[:in.Params] {
		p.Params = append(p.Params, Param{exprs[k], node.Name, node.Domain})
	}
	return nil
}
