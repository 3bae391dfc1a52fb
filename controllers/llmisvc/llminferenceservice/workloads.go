package llminferenceservice

import (
	"cmp"
	"context"
	"errors"

	kedav1 "github.com/kedacore/keda/v2/apis/keda/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
)

const reasonNoScalingCRD = "ScalingCRDNotFound"

// run has the engine run a workload with its Service, and notes its state.
func (p *pass) run(ctx context.Context, w *render.Workload) error {
	if err := p.prepare(ctx, w); err != nil {
		return err
	}
	result, err := p.runner.Run(ctx, w.EngineSpec())
	if err != nil {
		return err
	}
	found := result.Status
	if found.Replacing {
		// The pods of the old shape still use their ServiceAccount and Roles.
		for _, kind := range []client.Object{&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}} {
			p.Writer.Keep(kind)
		}
	}
	if found.Unscaled != nil {
		p.Writer.Keep(&thirdparty.VariantAutoscaling{})
	}
	if w == p.resolved.Engines[0] {
		p.main, p.sleeping, p.wakeTimeout = found.Revision.Main(), found.Sleeping, result.Traffic.WakeTimeout
	}
	p.autoscaler = cmp.Or(p.autoscaler, found.Autoscaler)
	p.pending.Add(w.Title(), found.Revision)
	p.observe(w.Condition, found.State)
	return p.runner.Execute(ctx, result.Traffic.Steps)
}

// prepare reads what the workload is rendered from.
func (p *pass) prepare(ctx context.Context, w *render.Workload) error {
	if w.IsGroup() {
		if err := p.Require(ctx, &lwsv1.LeaderWorkerSet{}); err != nil {
			return err
		}
	}
	for _, pod := range w.Pods {
		m := engine.Mount{Pod: &pod.Template, Files: pod.Files(), Status: &p.svc.Status.Status, Inject: pod.Mount}
		if w != p.resolved.Scheduler { // which needs a few small files, and no node with a GPU
			m.CacheURI = pod.Model().URI
		}
		if err := p.runner.Mount(ctx, m, p.resolved.Settings); err != nil {
			return err
		}
	}
	p.mounted = append(p.mounted, w.Pods[0].Mounted)
	return errors.Join(p.readAccount(ctx, w), p.findAutoscalerKinds(ctx, w))
}

// findAutoscalerKinds does not fail for a missing kind, since the pods can run without their autoscaler.
func (p *pass) findAutoscalerKinds(ctx context.Context, w *render.Workload) error {
	if w.Spec.Scaling == nil || w.Spec.Scaling.WVA == nil {
		return nil
	}
	err := p.Require(ctx, &thirdparty.VariantAutoscaling{})
	if err == nil && w.Spec.Scaling.WVA.KEDA != nil {
		err = p.Require(ctx, &kedav1.ScaledObject{})
	}
	if optionalkinds.IsMissing(err) {
		w.NoAutoscaler, err = failure.Stall(reasonNoScalingCRD, "%v", err), nil
	}
	return err
}
