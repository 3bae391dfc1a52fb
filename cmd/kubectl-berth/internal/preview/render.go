package preview

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A Rendering is the children of some resources.
type Rendering struct {
	Resources []Rendered
	Warnings  []string
}

// Rendered is one resource's part of a Rendering.
type Rendered struct {
	Resource
	Choices  []dryrun.Choice
	Children []cluster.Object
}

// Render returns the children of the resources among docs. One that can have none is an error.
func Render(ctx context.Context, snapshot *dryrun.Snapshot, docs []document.Document, namespace string) (*Rendering, error) {
	e, err := apply(ctx, snapshot, docs, namespace)
	if err != nil {
		return nil, err
	}
	all := &Rendering{Warnings: e.warnings}
	if len(e.reconciled) == 0 {
		all.Warnings = append(all.Warnings, "the files hold no service, graph or TrainedModel, so they were only checked")
	}
	var errs []error
	seen := map[dryrun.ID]bool{}
	for _, id := range e.reconciled {
		outcome, err := e.Reconcile(ctx, id)
		if err != nil {
			return nil, err
		}
		if why := obstacle(outcome); why != "" && len(outcome.Children) == 0 {
			errs = append(errs, e.sources[id].Locate(errors.New(why)))
		} else if why != "" {
			all.Warnings = append(all.Warnings, e.sources[id].String()+": "+why)
		}
		// Some children, such as the list of a service's TrainedModels, serve several resources.
		children := slices.DeleteFunc(outcome.Children, func(child cluster.Object) bool {
			defer func() { seen[dryrun.IDOf(child)] = true }()
			return seen[dryrun.IDOf(child)]
		})
		all.Resources = append(all.Resources, Rendered{resourceOf(id), outcome.Choices, children})
	}
	return all, errors.Join(errs...)
}

// List returns all children as a Kubernetes List.
func (r *Rendering) List() any {
	var all []cluster.Object
	for _, one := range r.Resources {
		all = append(all, one.Children...)
	}
	return cluster.ListOf(all)
}

// Print writes a stream of YAML, with the choices as comments.
func (r *Rendering) Print(w terminal.Writer) {
	for _, one := range r.Resources {
		one.explain(w)
		for _, child := range one.Children {
			w.Line(terminal.Plain, "%s---", toYAML(child))
		}
	}
}

// Explain writes the choices alone.
func (r *Rendering) Explain(w terminal.Writer) {
	for _, one := range r.Resources {
		one.explain(w)
	}
}

func (r Rendered) explain(w terminal.Writer) {
	w.Line(terminal.Bold, "# %s", r.Resource)
	for _, c := range r.Choices {
		if c.Chosen {
			w.Line(terminal.Green, "#   uses %s, which %s", c.Name, terminal.OneLine(c.Why))
		}
	}
	for _, c := range r.Choices {
		if !c.Chosen {
			w.Line(terminal.Faint, "#   not %s, which %s", c.Name, terminal.OneLine(c.Why))
		}
	}
}

// toYAML returns nothing for nil.
func toYAML(obj cluster.Object) string {
	if obj == nil {
		return ""
	}
	text, _ := yaml.Marshal(obj.Object) // It came from JSON.
	return string(text)
}
