// Package preview shows what applying some manifests would do.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/document"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
)

// A Resource names one of Berth's.
type Resource struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func resourceOf(id dryrun.ID) Resource { return Resource{id.Kind, id.Namespace, id.Name} }

func (r Resource) String() string {
	return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// An edit is a set of documents, applied in a dry run.
type edit struct {
	*dryrun.Run
	// reconciled have children. The others, such as runtimes and Secrets, shape those.
	reconciled, others []dryrun.ID
	sources            map[dryrun.ID]document.Document
	warnings           []string
}

// turn orders documents so that each is admitted after those that its webhook reads.
func turn(doc document.Document) int {
	switch kind, own := kinds.Of(doc); {
	case !own:
		return 0
	case kind == kinds.Cache || kind == kinds.NamespaceCache:
		return 2
	case slices.Contains(dryrun.Reconciled, kind):
		return 3
	}
	return 1
}

// apply reports every document's mistakes, and not only the first's.
func apply(ctx context.Context, snapshot *dryrun.Snapshot, docs []document.Document, namespace string) (*edit, error) {
	e := &edit{Run: snapshot.NewRun(), sources: map[dryrun.ID]document.Document{}}
	docs = slices.DeleteFunc(slices.Clone(docs), func(doc document.Document) bool { return !dryrun.Matters(doc.Unstructured) })
	slices.SortStableFunc(docs, func(a, b document.Document) int { return turn(a) - turn(b) })
	var errs []error
	for _, doc := range docs {
		id, warnings, err := e.Apply(ctx, doc.Unstructured, namespace)
		if err != nil {
			errs = append(errs, doc.Locate(err))
			continue
		}
		if first, repeated := e.sources[id]; repeated {
			warnings = append(warnings, "it replaces the one at "+first.Place)
		}
		for _, warning := range warnings {
			e.warnings = append(e.warnings, fmt.Sprintf("%s: %s", doc, warning))
		}
		if kind, _ := kinds.Of(doc); slices.Contains(dryrun.Reconciled, kind) {
			e.reconciled = append(e.reconciled, id)
		} else {
			e.others = append(e.others, id)
		}
		e.sources[id] = doc
	}
	e.reconciled = dryrun.Order(e.reconciled)
	return e, errors.Join(errs...)
}

func obstacle(o dryrun.Outcome) string {
	if c := o.Obstacle(); c != nil {
		return c.Reason + ": " + c.Message
	}
	return ""
}
