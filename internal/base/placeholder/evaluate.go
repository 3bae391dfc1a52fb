package placeholder

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template/parse"
)

var errMissingKey = errors.New("there is no key")

// IsMissingKey reports whether a template failed because a label, an annotation or another key of a map is
// missing.
func IsMissingKey(err error) bool { return errors.Is(err, errMissingKey) }

// An evaluation is one run of a template. It reads fields, and never calls a method.
type evaluation struct {
	// full allows range and variables, and makes a missing key of a map an error.
	full      bool
	functions Functions
	// variables is a stack, with $ at the bottom.
	variables []variable
	budget    *Budget
	out       strings.Builder
}

type variable struct {
	name  string
	value any
}

func (e *evaluation) list(list *parse.ListNode, dot any) error {
	if list == nil {
		return nil
	}
	if err := e.budget.spend(1 + len(list.Nodes)); err != nil {
		return err
	}
	defer e.leave(len(e.variables))
	for _, node := range list.Nodes {
		if err := e.node(node, dot); err != nil {
			return err
		}
		if e.out.Len() > maxSize {
			return errTooLarge
		}
	}
	return nil
}

// leave ends a scope, by dropping all but the first depth variables.
func (e *evaluation) leave(depth int) { e.variables = e.variables[:depth] }

func (e *evaluation) node(node parse.Node, dot any) error {
	switch n := node.(type) {
	case *parse.TextNode:
		e.out.Write(n.Text)
		return nil
	case *parse.ActionNode:
		value, err := e.pipe(n.Pipe, dot)
		if err != nil || len(n.Pipe.Decl) > 0 {
			return err
		}
		printed, err := text(value)
		e.out.WriteString(printed)
		return err
	case *parse.IfNode:
		return e.branch(&n.BranchNode, dot)
	case *parse.WithNode:
		return e.branch(&n.BranchNode, dot)
	case *parse.RangeNode:
		if e.full {
			return e.loop(n, dot)
		}
	}
	return notAllowed(node)
}

func (e *evaluation) branch(n *parse.BranchNode, dot any) error {
	defer e.leave(len(e.variables))
	value, err := e.pipe(n.Pipe, dot)
	switch {
	case err != nil:
		return err
	case !isTrue(value):
		return e.list(n.ElseList, dot)
	case n.Type() == parse.NodeWith:
		dot = value
	}
	return e.list(n.List, dot)
}

func (e *evaluation) loop(n *parse.RangeNode, dot any) error {
	defer e.leave(len(e.variables))
	value, err := e.pipe(n.Pipe, dot)
	if err != nil {
		return err
	}
	keys, err := e.keysOf(value)
	if err != nil {
		return err
	} else if len(keys) == 0 {
		return e.list(n.ElseList, dot)
	}
	declared := e.variables[len(e.variables)-len(n.Pipe.Decl):]
	for _, key := range keys {
		item := index(value, key)
		for i, v := range []any{key, item}[2-len(declared):] {
			e.variables[len(e.variables)-len(declared)+i].value = v
		}
		if err := e.list(n.List, item); err != nil {
			return err
		}
	}
	return nil
}

func (e *evaluation) pipe(pipe *parse.PipeNode, dot any) (value any, err error) {
	if pipe.IsAssign || (len(pipe.Decl) > 0 && !e.full) {
		return nil, notAllowed(pipe)
	}
	var piped []any
	for _, command := range pipe.Cmds {
		if value, err = e.command(command, dot, piped); err != nil {
			return nil, err
		}
		piped = []any{value}
	}
	for _, declared := range pipe.Decl {
		e.variables = append(e.variables, variable{declared.Ident[0], value})
	}
	return value, nil
}

func (e *evaluation) command(command *parse.CommandNode, dot any, piped []any) (_ any, err error) {
	if err := e.budget.spend(len(command.Args)); err != nil {
		return nil, err
	}
	function, isCall := command.Args[0].(*parse.IdentifierNode)
	if !isCall {
		if len(command.Args)+len(piped) > 1 {
			return nil, fmt.Errorf("%s is not a function", command.Args[0])
		}
		return e.operand(command.Args[0], dot)
	}
	args := make([]any, len(command.Args)-1)
	for i, arg := range command.Args[1:] {
		if args[i], err = e.operand(arg, dot); err != nil {
			return nil, err
		}
	}
	return e.call(function.Ident, append(args, piped...))
}

func (e *evaluation) operand(node parse.Node, dot any) (any, error) {
	switch n := node.(type) {
	case *parse.DotNode:
		return dot, nil
	case *parse.FieldNode:
		return e.lookUp(dot, n.Ident)
	case *parse.VariableNode:
		if err := e.budget.read(len(e.variables) * len(n.Ident[0])); err != nil {
			return nil, err
		}
		for _, v := range slices.Backward(e.variables) {
			if v.name == n.Ident[0] {
				return e.lookUp(v.value, n.Ident[1:])
			}
		}
	case *parse.PipeNode:
		return e.pipe(n, dot)
	case *parse.ChainNode:
		value, err := e.operand(n.Node, dot)
		if err != nil {
			return nil, err
		}
		return e.lookUp(value, n.Field)
	case *parse.NilNode:
		return nil, nil
	case *parse.StringNode:
		return n.Text, nil
	case *parse.BoolNode:
		return n.True, nil
	case *parse.NumberNode:
		if n.IsInt {
			return int(n.Int64), nil
		}
	}
	return nil, notAllowed(node)
}

// lookUp follows field names and keys. Below an unset pointer every field is unset too.
func (e *evaluation) lookUp(value any, names []string) (any, error) {
	for _, name := range names {
		if err := e.budget.read(bytesPerStep + len(name)); err != nil {
			return nil, err
		}
		v := reflect.ValueOf(value)
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v = reflect.New(v.Type().Elem())
		}
		switch v = reflect.Indirect(v); {
		case v.Kind() == reflect.Map && v.Type().Key() == reflect.TypeFor[string]():
			if e.full && !v.MapIndex(reflect.ValueOf(name)).IsValid() {
				return nil, fmt.Errorf("%w %s; use index for a key that may be absent", errMissingKey, name)
			}
			value = index(v.Interface(), name)
		case v.Kind() == reflect.Struct:
			field, found := v.Type().FieldByName(name)
			if !found || !field.IsExported() {
				return nil, fmt.Errorf("there is no field %s; use one of %s", name, fieldNames(v.Type()))
			}
			member, err := v.FieldByIndexErr(field.Index)
			if err != nil {
				return nil, fmt.Errorf("the field %s is unset", name)
			}
			value = member.Interface()
		default:
			return nil, fmt.Errorf("there is no field %s in a plain value", name)
		}
	}
	return value, nil
}

func fieldNames(t reflect.Type) string {
	var names []string
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() && !field.Anonymous {
			names = append(names, "."+field.Name)
		}
	}
	return strings.Join(names, ", ")
}

func notAllowed(node parse.Node) error {
	return fmt.Errorf("%.40q is not allowed in this template; use fields, if, with and functions", node.String())
}
