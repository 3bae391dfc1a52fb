package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

// A Difference is what an edit would change.
type Difference struct {
	// Effects leaves out the resources that stay as they are.
	Effects  []Effect `json:"effects"`
	Warnings []string `json:"warnings,omitempty"`
}

// An Effect is what an edit does to one resource.
type Effect struct {
	Resource
	Changes []Change `json:"changes,omitempty"`
	// Obstacle is a new reason why the resource could not become Ready.
	Obstacle string `json:"obstacle,omitempty"`
	// Held says which newer pod template would begin to wait.
	Held string `json:"held,omitempty"`
}

// What becomes of a workload's pods.
const (
	PodsStart   = "start"
	PodsRestart = "restart"
	PodsStop    = "stop"
)

// A Change is to one child.
type Change struct {
	Resource
	// Action is created, changed or deleted.
	Action string `json:"action"`
	// Pods is empty if they are left alone, or the child has none.
	Pods string `json:"pods,omitempty"`
	Diff string `json:"diff"`
}

// Diff runs over the snapshot as it is and with docs applied, and compares what the controllers want in each.
func Diff(ctx context.Context, snapshot *dryrun.Snapshot, docs []document.Document, namespace string) (*Difference, error) {
	edited, err := apply(ctx, snapshot, docs, namespace)
	if err != nil {
		return nil, err
	}
	affected, err := edited.affected(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	d, present, seen := &Difference{Effects: []Effect{}, Warnings: edited.warnings}, snapshot.NewRun(), sets.New[dryrun.ID]()
	for _, id := range affected {
		before, beforeErr := present.Reconcile(ctx, id)
		after, err := edited.Reconcile(ctx, id)
		if err := cmp.Or(beforeErr, err); err != nil {
			return nil, err
		}
		effect := Effect{Resource: resourceOf(id), Changes: changes(before, after, seen)}
		if obstacle(after) != obstacle(before) {
			effect.Obstacle = obstacle(after)
		}
		if held := after.Status.Condition(v1beta1.TemplatePending); held != nil && !before.Status.IsTrue(v1beta1.TemplatePending) {
			effect.Held = held.Message
		}
		if len(effect.Changes) > 0 || effect.Obstacle != "" || effect.Held != "" {
			d.Effects = append(d.Effects, effect)
		}
	}
	if unseen := snapshot.Unseen(); len(unseen) > 0 {
		d.Warnings = append(d.Warnings, "you may not read these, so they were taken to be absent: "+strings.Join(unseen, ", "))
	}
	return d, nil
}

// affected returns the edited resources, and those that the edit may reach.
func (e *edit) affected(ctx context.Context, snapshot *dryrun.Snapshot) ([]dryrun.ID, error) {
	shared, namespaces := sets.New[string](), sets.New[string]()
	for _, id := range e.others {
		if id.Namespace == snapshot.Home(kinds.ISVCManager, "") || id.Namespace == snapshot.Home(kinds.LLMManager, "") || id.Kind == "Gateway" {
			id.Namespace = ""
		}
		shared.Insert(id.Namespace)
	}
	for _, id := range e.reconciled {
		namespaces.Insert(id.Namespace)
	}
	ids := slices.Clone(e.reconciled)
	for namespace := range namespaces.Union(shared) {
		all, err := e.Resources(ctx, namespace)
		if err != nil {
			return nil, err
		}
		// A graph follows the services that it names.
		ids = append(ids, slices.DeleteFunc(all, func(id dryrun.ID) bool { return !shared.Has(namespace) && id.Kind != kinds.Graph.Name })...)
	}
	return dryrun.Order(ids), nil
}

// changes skips the children in seen, and adds the others to it.
func changes(before, after dryrun.Outcome, seen sets.Set[dryrun.ID]) (all []Change) {
	was := map[dryrun.ID]cluster.Object{}
	for _, child := range before.Children {
		was[dryrun.IDOf(child)] = child
	}
	add := func(id dryrun.ID, from, to cluster.Object) {
		if old, updated := toYAML(from), toYAML(to); old != updated && !seen.Has(id) {
			seen.Insert(id)
			all = append(all, Change{Resource: resourceOf(id), Action: action(from, to), Pods: Fate(from, to), Diff: unified(id, old, updated)})
		}
	}
	for _, child := range after.Children {
		add(dryrun.IDOf(child), was[dryrun.IDOf(child)], child)
	}
	for _, id := range after.Deleted {
		add(id, was[id], nil)
	}
	return all
}

func action(from, to cluster.Object) string {
	switch {
	case from == nil:
		return "created"
	case to == nil:
		return "deleted"
	}
	return "changed"
}

// Fate says what becomes of a child's pods when it changes. Either form may be nil.
func Fate(from, to cluster.Object) string {
	switch old, updated := podTemplate(from), podTemplate(to); {
	case equality.Semantic.DeepEqual(old, updated):
		return ""
	case old == nil:
		return PodsStart
	case updated == nil:
		return PodsStop
	}
	return PodsRestart
}

func podTemplate(workload cluster.Object) any {
	for _, field := range []string{"template", "leaderWorkerTemplate"} {
		if workload == nil {
			break
		}
		if template, found, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", field); found {
			return template
		}
	}
	return nil
}

func unified(id dryrun.ID, old, updated string) string {
	path := fmt.Sprintf("/%s/%s", id.Kind, strings.TrimPrefix(id.ObjectKey.String(), "/"))
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{ // It writes to memory.
		A: slices.Collect(strings.Lines(old)), B: slices.Collect(strings.Lines(updated)), FromFile: "live" + path, ToFile: "edited" + path, Context: 3,
	})
	return text
}

// Print writes the diffs, unless brief, and then what they mean for each resource.
func (d *Difference) Print(w terminal.Writer, brief bool) {
	colours := map[byte]terminal.Colour{'-': terminal.Red, '+': terminal.Green, '@': terminal.Faint}
	for _, effect := range d.Effects {
		for i := 0; i < len(effect.Changes) && !brief; i++ {
			for line := range strings.Lines(effect.Changes[i].Diff) {
				w.Line(colours[line[0]], "%s", strings.TrimSuffix(line, "\n"))
			}
		}
	}
	for _, effect := range d.Effects {
		effect.print(w)
	}
}

func (e Effect) print(w terminal.Writer) {
	verdict := "no pod restarts"
	if slices.ContainsFunc(e.Changes, func(c Change) bool { return c.Pods == PodsRestart }) {
		verdict = "pods restart"
	} else if slices.ContainsFunc(e.Changes, func(c Change) bool { return c.Pods == PodsStop }) {
		verdict = "pods stop"
	}
	w.Line(terminal.Bold, "%s: %s", e.Resource, verdict)
	for _, c := range e.Changes {
		if c.Pods == "" {
			w.Line(terminal.Plain, "  %s %s is %s", c.Kind, c.Name, c.Action)
		} else {
			w.Line(terminal.Yellow, "  %s %s is %s, and its pods %s", c.Kind, c.Name, c.Action, c.Pods)
		}
	}
	if e.Held != "" {
		w.Line(terminal.Yellow, "  %s", e.Held)
	}
	if e.Obstacle != "" {
		w.Line(terminal.Red, "  it would not be Ready: %s", e.Obstacle)
	}
}
