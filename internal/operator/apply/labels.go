package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// heldLabelsAnnotation is on a child from HoldLabels until ReleaseLabels.
const heldLabelsAnnotation = "berth.serving.kserve.io/held-labels"

// HoldLabels gives labels to a stored child that cannot be rendered just now. They have a field
// manager of their own, so the rest of the child stays as it is.
func (p *Pass) HoldLabels(ctx context.Context, live client.Object, held labels.Set) error {
	if held.AsSelector().Matches(labels.Set(live.GetLabels())) {
		return nil
	}
	return p.applyLabels(ctx, live, held, map[string]string{heldLabelsAnnotation: "true"})
}

// ReleaseLabels ends HoldLabels, if that was called. A label stays only if Apply has applied it too.
func (p *Pass) ReleaseLabels(ctx context.Context, live client.Object) error {
	if live.GetAnnotations()[heldLabelsAnnotation] == "" {
		return nil
	}
	return p.applyLabels(ctx, live, nil, nil)
}

func (p *Pass) applyLabels(ctx context.Context, live client.Object, held, annotations map[string]string) error {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(live)
	if err != nil {
		return err
	}
	body := reference(gvk, live)
	body.UID, body.Labels, body.Annotations = live.GetUID(), held, annotations
	if _, err := p.patch(ctx, body, p.applier.fieldManager+"-labels"); err != nil {
		return fmt.Errorf("labelling %s %s: %w", gvk.Kind, live.GetName(), err)
	}
	p.writes = append(p.writes, write{gvk, client.ObjectKeyFromObject(live), live.GetResourceVersion(), true})
	return nil
}
