// Package rollout finds what waits for a resource's owner, a newer pod template or a canary, and acts on it.
package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/terminal"
)

const percentField = "canaryTrafficPercent"

// A Waiting is one decision that is open.
type Waiting struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// What is template or canary.
	What    string `json:"what"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A List is all that waits.
type List struct {
	Items []Waiting `json:"items"`
}

// Find returns what waits among resources.
func Find(resources []cluster.Object) List {
	list := List{Items: []Waiting{}}
	for _, obj := range resources {
		add := func(what, reason, message string) {
			list.Items = append(list.Items, Waiting{obj.GetKind(), obj.GetNamespace(), obj.GetName(), what, reason, message})
		}
		if status := kinds.Status(obj); HoldsTemplate(obj) {
			c := status.Condition(v1beta1.TemplatePending)
			add("template", c.Reason, c.Message)
		}
		for _, c := range canaries(obj) {
			add("canary", c.reason, c.message)
		}
	}
	return list
}

// Print writes a table.
func (l List) Print(w terminal.Writer) {
	rows := [][]string{{"NAMESPACE", "NAME", "WAITING", "REASON", "MESSAGE"}}
	for _, item := range l.Items {
		kind, _ := kinds.Named(item.Kind)
		rows = append(rows, []string{item.Namespace, kind.Ref(item.Name), item.What, item.Reason, item.Message})
	}
	w.Table(rows)
}

// HoldsTemplate reports whether a newer pod template waits.
func HoldsTemplate(obj cluster.Object) bool {
	status := kinds.Status(obj)
	return status.IsTrue(v1beta1.TemplatePending)
}

// Release lets a waiting template roll out. Where none waits it refuses, since the pods might restart for nothing.
func Release(ctx context.Context, c client.Client, obj cluster.Object) error {
	if !HoldsTemplate(obj) {
		return fmt.Errorf("%s has no waiting template", name(obj))
	}
	return patch(ctx, c, obj, map[string]any{"metadata": map[string]any{
		"annotations": map[string]string{v1beta1.ReleaseAnnotation: time.Now().UTC().Format(time.RFC3339Nano)},
	}})
}

// A canary is a component's revision that is newer than its stable one.
type canary struct {
	// component and revision are empty for a language model.
	component       v1beta1.ComponentType
	revision        string
	reason, message string
	// unproven is true if it has failed, or has not become ready yet.
	unproven bool
}

func canaries(obj cluster.Object) (all []canary) {
	if cluster.KindOf(obj) != kinds.Service {
		status := kinds.Status(obj)
		if c := status.Condition(v1beta1.CanaryReady); c != nil {
			all = append(all, canary{reason: c.Reason, message: c.Message, unproven: c.Status != metav1.ConditionTrue})
		}
		return all
	}
	status := cluster.As[v1beta1.InferenceService](obj).Status
	for _, component := range []v1beta1.ComponentType{v1beta1.PredictorComponent, v1beta1.TransformerComponent, v1beta1.ExplainerComponent} {
		s := status.Components[component]
		wanted, set, _ := unstructured.NestedInt64(obj.Object, "spec", string(component), percentField)
		if !set {
			wanted = 100
		}
		// In Standard mode a promotion takes time and may fail. Until it is over, both revisions are listed.
		undecided := wanted < 100 || (status.Condition(v1beta1.CanaryReady) != nil && len(s.Traffic) > 1)
		if !undecided || s.LatestRolledoutRevision == "" || s.LatestCreatedRevision == s.LatestRolledoutRevision {
			continue
		}
		c := canary{component: component, revision: s.LatestCreatedRevision, reason: v1beta1.ReasonSplitting, unproven: s.LatestReadyRevision != s.LatestCreatedRevision}
		var share int64
		for _, target := range s.Traffic {
			if ptr.Deref(target.LatestRevision, false) && !c.unproven {
				share = ptr.Deref(target.Percent, 0)
			}
		}
		c.message = fmt.Sprintf("%s: %s has %d%% of the traffic (%d%% wanted), beside %s", component, s.LatestCreatedRevision, share, wanted, s.LatestRolledoutRevision)
		if state := status.Condition(v1beta1.CanaryReady); state != nil {
			c.reason = state.Reason
			c.unproven = state.Status != metav1.ConditionTrue
			if step := ProgressOf(obj).step(string(component)); step != "" {
				c.message = fmt.Sprintf("%s: %s has %d%% of the traffic beside %s, at %s", component, s.LatestCreatedRevision, share, s.LatestRolledoutRevision, step)
			}
		} else if wanted == 0 {
			c.reason, c.unproven = v1beta1.ReasonRolledBack, true
		} else if c.unproven {
			c.reason = v1beta1.ReasonCanaryStarting
		}
		all = append(all, c)
	}
	return all
}

// Promote gives each canary all the traffic. Unless forced, it refuses one that is not ready.
func Promote(ctx context.Context, c client.Client, obj cluster.Object, force bool) error {
	for _, one := range canaries(obj) {
		if one.unproven && !force {
			return fmt.Errorf("the canary of %s is not ready (%s); see kubectl berth status %s, or pass --force", name(obj), one.reason, cluster.Ref(obj))
		}
	}
	notes := map[string]string{}
	for _, r := range ProgressOf(obj).Rollouts {
		if r.Steps > 0 {
			note(notes, obj, serving.ApproveAnnotation, r.Attempt+"/"+serving.AllSteps)
		}
		if hasFailed(r) {
			note(notes, obj, serving.RetryAnnotation, r.Attempt)
		}
	}
	return setPercent(ctx, c, obj, nil, notes)
}

// Abort gives the stable revisions all the traffic.
func Abort(ctx context.Context, c client.Client, obj cluster.Object) error {
	return setPercent(ctx, c, obj, 0, nil)
}

// setPercent also sets the given annotations.
func setPercent(ctx context.Context, c client.Client, obj cluster.Object, percent any, notes map[string]string) error {
	spec := map[string]any{}
	for _, one := range canaries(obj) {
		if spec[percentField] = percent; one.component != "" {
			delete(spec, percentField)
			spec[string(one.component)] = map[string]any{percentField: percent}
		}
	}
	if err := needCurrent(obj); err != nil && percent == nil {
		return err
	} else if len(spec) == 0 {
		return fmt.Errorf("%s has no canary; one starts with an edit while %s or rollout.steps is set", name(obj), percentField)
	}
	return patch(ctx, c, obj, map[string]any{"metadata": seenWith(obj, notes), "spec": spec})
}

func needCurrent(obj cluster.Object) error {
	if kinds.Status(obj).ObservedGeneration < obj.GetGeneration() {
		return fmt.Errorf("the status of %s does not describe its last edit yet; try again in a moment", name(obj))
	}
	return nil
}

// seenWith returns metadata for a patch. The version keeps a decision from applying to an edit that the user has not seen.
func seenWith(obj cluster.Object, annotations map[string]string) map[string]any {
	metadata := map[string]any{"resourceVersion": obj.GetResourceVersion()}
	if len(annotations) > 0 {
		metadata["annotations"] = annotations
	}
	return metadata
}

func patch(ctx context.Context, c client.Client, obj cluster.Object, fields map[string]any) error {
	data, _ := json.Marshal(fields) // These are plain values.
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, data), client.FieldOwner("kubectl-berth"))
}

func name(obj cluster.Object) string { return cluster.KindOf(obj).Ref(obj.GetName()) }
