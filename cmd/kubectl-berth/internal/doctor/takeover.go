package doctor

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/dryrun"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/preview"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/manager"
	"github.com/berth-serving/berth/internal/serving/revision"
)

var isKServeImage = regexp.MustCompile(`(^|/)kserve/`).MatchString

func (e *checker) findKServe(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(kinds.Managers)) {
		var leases coordinationv1.LeaseList
		if err := e.cluster.List(ctx, &leases, client.MatchingFields{"metadata.name": kinds.Managers[name]().Lease}); err != nil {
			return err
		}
		for _, lease := range leases.Items {
			if manager.HeldByKServe(lease.Spec) {
				e.kserve[name] = lease.Namespace
				e.add(takeover, Note, fmt.Sprintf("KServe's manager holds the lease %s/%s", lease.Namespace, lease.Name),
					fmt.Sprintf("Berth's %s belongs in that namespace, and begins once you stop KServe's manager.", name))
			}
		}
	}
	return nil
}

func (e *checker) checkStorageContainers(ctx context.Context) error {
	all, err := e.cluster.All(ctx, kinds.StorageContainer.GVK())
	for _, obj := range all {
		if isKServeImage(cluster.As[v1alpha1.ClusterStorageContainer](obj).Spec.Container.Image) {
			e.add(takeover, Warning, "Some ClusterStorageContainers name KServe's initializer, which keeps working",
				"To use Berth's, delete them or change their image.", obj.GetName())
		}
	}
	return err
}

// checkTakeover reports how Berth would change the children of a resource that it has not taken over yet.
func (e *checker) checkTakeover(ctx context.Context, id dryrun.ID, outcome dryrun.Outcome) error {
	stored, pending := make([]cluster.Object, len(outcome.Children)), false
	for i, child := range outcome.Children {
		var err error
		if stored[i], err = e.snapshot.Stored(ctx, dryrun.IDOf(child)); err != nil {
			return err
		}
		pending = pending || (stored[i] != nil && len(stored[i].GetOwnerReferences()) > 0 && !apply.IsWritten(stored[i]))
	}
	if !pending {
		if c := outcome.Status.Condition(v1beta1.TemplatePending); c != nil && c.Reason == revision.ReasonInherited {
			e.add(takeover, Note, "Some resources still run KServe's pod template", "It stays until their next edit, or kubectl berth rollout release.", id.String())
		}
		return nil
	}
	verdict, level := "A takeover keeps the pods of these", OK
	note := func(change string) { e.add(takeover, Note, "A takeover "+change, "", id.String()) }
	for i, child := range outcome.Children {
		switch {
		case stored[i] == nil:
			note("adds a child of kind " + child.GetKind())
		case preview.Fate(stored[i], child) == preview.PodsRestart:
			verdict, level = "A takeover restarts the pods of these", Warning
		default:
			for _, field := range changedFields(stored[i], child) {
				note("changes spec." + field + " of the " + child.GetKind())
			}
		}
	}
	for _, gone := range outcome.Deleted {
		if old, err := e.snapshot.Stored(ctx, gone); err != nil {
			return err
		} else if note("deletes a child of kind " + gone.Kind); preview.Fate(old, nil) == preview.PodsStop {
			verdict, level = "A takeover stops pods of these", Warning
		}
	}
	e.add(takeover, level, verdict, "", id.String())
	return e.checkBehaviour(ctx, id, outcome)
}

// changedFields names those at the top of a spec to which wanted gives another value.
func changedFields(stored, wanted cluster.Object) []string {
	old, _ := stored.Object["spec"].(map[string]any)
	spec, _ := wanted.Object["spec"].(map[string]any)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(spec)), func(field string) bool { return equality.Semantic.DeepDerivative(spec[field], old[field]) })
}
