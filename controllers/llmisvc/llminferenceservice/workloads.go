package llminferenceservice

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

// runWorkloads has the engine run each with its Service, and notes their states. All but the tokenizer have their canaries together.
func (p *pass) runWorkloads(ctx context.Context) {
	res := p.resolved
	var together []*render.Workload
	var specs []*engine.Spec
	unprepared := map[*render.Workload]error{}
	for _, w := range res.Workloads() {
		unprepared[w] = p.prepare(ctx, w)
		if spec := w.EngineSpec(); w != res.Tokenizer {
			spec.Fault = unprepared[w]
			together, specs = append(together, w), append(specs, spec)
		}
	}
	if p.runner.CacheWaits() {
		p.pending.AddCache()
	}
	outcomes := p.runner.RunTogether(ctx, specs...)
	if main := outcomes[0]; main.Err == nil {
		p.traffic, p.bothSlots, res.Slot = main.Traffic, main.Status.UsesBothSlots, main.Status.Slot
	} else {
		p.slotUnknown = p.runner.HasMoved(specs[0].Name)
	}
	for i, w := range together {
		p.fail(w.Condition, p.describe(ctx, w, outcomes[i]))
	}
	if w := res.Tokenizer; w != nil {
		spec := w.EngineSpec()
		spec.Fault, spec.Frozen = unprepared[w], outcomes[0].Status.Canary != nil || p.slotUnknown // It goes with the stable revision.
		p.fail(w.Condition, p.describe(ctx, w, p.runner.RunTogether(ctx, spec)[0]))
	}
}

// stopWorkloads keeps the history of workloads that are about to be pruned.
func (p *pass) stopWorkloads(ctx context.Context) error {
	if p.resolved == nil {
		return nil
	}
	for _, w := range p.resolved.Workloads() {
		spec := w.EngineSpec()
		spec.Stopped = true
		if _, err := p.runner.Run(ctx, spec); failure.IsOutage(err) {
			return err
		}
	}
	return p.applyAdapterLists(ctx)
}

// describe notes what the engine has found of a workload, and leads requests to it.
func (p *pass) describe(ctx context.Context, w *render.Workload, ran engine.Outcome) error {
	result := ran.Result
	if ran.Err != nil {
		return ran.Err
	}
	found := result.Status
	if found.Replacing || found.UsesBothSlots || found.Canary != nil {
		// The pods of another shape or revision still use their ServiceAccount and Roles.
		for _, kind := range []client.Object{&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}} {
			p.Writer.Keep(kind)
		}
	}
	if found.Unscaled != nil {
		p.Writer.Keep(&thirdparty.VariantAutoscaling{})
	}
	if w == p.resolved.Engines[0] {
		p.main, p.inherited, p.wakeTimeout = found.Revision.Main(), found.Revision.IsInherited(), result.Traffic.WakeTimeout
		p.inform(serving.Sleeping, found.Sleeping)
		if found.Canary != nil {
			p.inform(v1beta1.CanaryReady, found.Canary.State)
		}
	}
	p.checkPoolReaders(w, found.Revision.Main())
	p.inform(v1beta1.AutoscalerReady, found.Autoscaler)
	p.pending.Add(w.Title(), found.Revision)
	p.observe(w.Condition, found.State)
	*p.entryFor(w) = w.In(found.Slot).Observed(found.Available)
	return errors.Join(p.observeScaling(ctx, w, &result), p.runner.Execute(ctx, result.Traffic.Steps))
}

// entryFor returns the place of a workload in status.workloads.
func (p *pass) entryFor(w *render.Workload) **v1alpha2.ObservedWorkload {
	switch w {
	case p.resolved.Engines[0]:
		return &p.workloads.Primary
	case p.resolved.Scheduler:
		return &p.workloads.Scheduler
	case p.resolved.Tokenizer:
		return &p.workloads.Tokenizer
	}
	return &p.workloads.Prefill
}

// prepare reads what the workload is rendered from.
func (p *pass) prepare(ctx context.Context, w *render.Workload) error {
	if err := p.applyPrerequisites(ctx, w); err != nil {
		return err
	}
	for _, pod := range w.Pods {
		if rules.OverridesDownload(p.resolved.Spec, &pod.Template.Spec) && p.svc.Status.ObservedGeneration != p.svc.Generation {
			p.Events.Eventf(p.svc, nil, corev1.EventTypeWarning, "StorageInitializerOverride", "Render", "The command and args of %s are left out", modelmount.InitializerName)
		}
		m := engine.Mount{Pod: &pod.Template, Files: pod.Files(), Status: &p.svc.Status.Status, Inject: pod.Mount, Role: modelmount.Tokenizes}
		if w.IsEngine() { // The others need a few small files, and no node with a GPU.
			m.CacheURI, m.IsUnedited, m.Role = pod.Model().URI, p.resolved.IsUnedited, modelmount.Serves
		}
		if err := p.runner.Mount(ctx, m, p.resolved.Settings); err != nil {
			return err
		}
	}
	p.mounted = append(p.mounted, w.Pods[0].Mounted)
	return errors.Join(p.readAccount(ctx, w), p.findAutoscalerKinds(ctx, w))
}

// applyPrerequisites makes sure of what the workload's pods cannot start without.
func (p *pass) applyPrerequisites(ctx context.Context, w *render.Workload) (err error) {
	if binding := p.resolved.AuthBinding(); binding != nil && w == p.resolved.Scheduler {
		return p.applyBinding(ctx, binding)
	}
	if w.IsGroup() {
		err = p.Require(ctx, &lwsv1.LeaderWorkerSet{})
	}
	if err == nil && p.resolved.Devices != nil && w == p.resolved.Engines[0] {
		err = p.applyClaimTemplate(ctx)
	}
	return err
}

// applyClaimTemplate replaces one that asks for other devices, since its spec cannot change. New pods wait for it.
func (p *pass) applyClaimTemplate(ctx context.Context) error {
	var live resourcev1.ResourceClaimTemplate
	if err := p.Require(ctx, &live); err != nil {
		return err
	}
	desired := p.resolved.ClaimTemplate()
	found, err := p.Writer.Existing(ctx, desired.Name, &live)
	switch {
	case err != nil:
		return err
	case found && !equality.Semantic.DeepEqual(live.Spec.Spec.Devices, desired.Spec.Spec.Devices):
		return p.Writer.Delete(ctx, &live) // That brings the pass which makes the new one.
	}
	return apply.All(ctx, p.Writer, desired)
}
