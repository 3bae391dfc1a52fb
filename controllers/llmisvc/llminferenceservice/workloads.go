package llminferenceservice

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/modelpod"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/revision"
	"github.com/berth-serving/berth/internal/serving/workload"
)

const reasonGroupSize = "GroupSizeChanged"

// A run is a workload that has been applied.
type run struct {
	*workload.Replicated
	// template is that of its serving pods.
	template *corev1.PodTemplateSpec
}

func (p *pass) runEngine(ctx context.Context, w *render.Workload) error {
	running, err := p.run(ctx, w)
	if err != nil {
		return err
	}
	if w == p.plan.Engines[0] {
		p.main = running.template
	}
	return p.autoscale(ctx, w, running.Target)
}

// run applies a workload with all that its pods need, and notes its state.
func (p *pass) run(ctx context.Context, w *render.Workload) (r run, err error) {
	if w.IsGroup() {
		if err := p.Require(ctx, &lwsv1.LeaderWorkerSet{}); err != nil {
			return r, err
		}
	}
	live, outgoing, err := p.existing(ctx, w)
	if err == nil {
		err = p.mount(ctx, w)
	}
	if err != nil {
		return r, err
	}
	own := p.pods.of(w)
	var running *revision.Running
	if live != nil {
		// A LeaderWorkerSet does not report that its pods are refused. It only has none.
		refused := live.IsRefused() || (w.IsGroup() && live.Wanted > 0 && len(own) == 0)
		running = revision.Of(live.Object, !live.Serves() && (refused || podhealth.Summarize(own).Fault != nil))
	}
	revisions, err := w.Revisions(running)
	if err == nil {
		err = p.applyIdentity(ctx, w, &revisions[0].Template)
	}
	if err == nil {
		r, err = p.applyWorkload(ctx, w, revisions, live)
	}
	if err != nil {
		return r, err
	}

	if w.Elects() {
		r.ExpectOne()
	}
	if outgoing != nil && !r.IsRolledOut() {
		p.Pass.Keep(outgoing.Object)
		p.spareIdentities()
		r.Inherit(outgoing)
	}
	p.inherited = p.inherited || revisions[0].IsInherited()
	var ids []string
	for _, revision := range revisions {
		ids = append(ids, revision.ID())
	}
	if i := slices.IndexFunc(revisions, func(r revision.Revision) bool { return r.Held }); i >= 0 && w.AccessError() == nil {
		p.held = append(p.held, revisions[i].Describe(w.Title()))
	}
	newest := podhealth.Summarize(own.with(modelpod.TemplateLabel, ids...), w.Downloaders()...)
	state := r.State(newest, remedy(r.HasOldPods() || len(own) > len(own.with(modelpod.TemplateLabel, ids...))))
	if w == p.plan.Engines[0] {
		state, p.sleeping = p.front.Observe(activation.Workload{
			Target: r.Target, Wanted: max(r.Wanted, p.floor(w)), Revision: cmp.Or(ids[0], "inherited"), Ready: newest.Ready, State: state, DownSince: r.DownSince(),
			PodLabels: r.template.Labels,
		})
		p.wakeDue = p.front.Recheck()
	}
	p.observe(w.Condition, p.caches.Explain(ctx, p.svc, modelcache.MountOf(r.template), state))
	return r, nil
}

func remedy(hasOldPods bool) string {
	if !hasOldPods {
		return ""
	}
	return "stop the service with the annotation serving.kserve.io/stop and resume it"
}

// existing returns the stored workload, and the one of the other shape that it replaces. Either may be nil.
func (p *pass) existing(ctx context.Context, w *render.Workload) (live, outgoing *workload.Replicated, err error) {
	deploymentName, groupName := w.Names()
	d, group := &appsv1.Deployment{}, &lwsv1.LeaderWorkerSet{}
	found, err := p.Pass.Existing(ctx, deploymentName, d)
	if found {
		live = workload.FromDeployment(d)
	}
	if err == nil && groupName != "" && p.Kinds.Known(group) {
		if found, err = p.Pass.Existing(ctx, groupName, group); found {
			outgoing = workload.FromLeaderWorkerSet(group)
		}
	}
	if !w.IsGroup() {
		return live, outgoing, err
	}
	// Admission refuses this too, but cannot see an edit to a config.
	if size := rules.GroupSize(w.Spec); outgoing != nil && ptr.Deref(group.Spec.LeaderWorkerTemplate.Size, 1) != size {
		err = failure.Stall(reasonGroupSize, "the %s has groups of %d pods, and its parallelism now asks for %d; undo that, or stop the service and resume it",
			w.Title(), ptr.Deref(group.Spec.LeaderWorkerTemplate.Size, 1), size)
	}
	return outgoing, live, err
}

func (p *pass) mount(ctx context.Context, w *render.Workload) error {
	cfg := p.plan.Settings
	gatherer := modelmount.Gatherer{Cache: p.Cache, Objects: p.References, Settings: cfg}
	for _, pod := range w.Pods {
		if w != p.plan.Scheduler { // which needs a few small files, and no node with a GPU
			query := modelcache.Query{Service: p.svc, Status: &p.svc.Status.Status, URI: pod.Model().URI, MountPath: modelmount.DefaultPath}
			if err := p.caches.Mark(ctx, query, &pod.Template, cfg); err != nil {
				return err
			}
		}
		inputs, err := gatherer.Gather(ctx, p.svc.Namespace, &pod.Template, pod.Files())
		if err == nil {
			err = pod.Mount(inputs)
		}
		if err == nil && pod.Mounted.SharedCA {
			err = gatherer.ShareCA(ctx, p.Client, p.Name, p.svc.Namespace)
		}
		if err != nil {
			return err
		}
	}
	p.mounted = append(p.mounted, w.Pods[0].Mounted)
	return nil
}

func (p *pass) applyWorkload(ctx context.Context, w *render.Workload, revisions []revision.Revision, live *workload.Replicated) (run, error) {
	var stored client.Object
	if live != nil {
		stored = live.Object
		if err := p.handOverReplicas(ctx, w, live); err != nil {
			return run{}, err
		}
	}
	if w.IsGroup() {
		group, err := apply.Child(ctx, p.Pass, w.LeaderWorkerSet(revisions))
		if err != nil {
			return run{}, err
		}
		return run{workload.FromLeaderWorkerSet(group), &revisions[0].Template}, nil
	}
	previous, _ := stored.(*appsv1.Deployment)
	desired := w.Deployment(revisions, previous)
	d, err := apply.Child(ctx, p.Pass, desired)
	if err != nil {
		return run{}, err
	}
	return run{workload.FromDeployment(d), &desired.Spec.Template}, nil
}

// handOverReplicas keeps the present count when the spec no longer has one, and raises one that nothing else would.
func (p *pass) handOverReplicas(ctx context.Context, w *render.Workload, live *workload.Replicated) error {
	wasFixed := live.Object.GetAnnotations()[workload.FixedReplicasAnnotation] != ""
	if w.Spec.Replicas != nil || (!wasFixed && live.Wanted >= p.floor(w)) {
		return nil
	}
	count := max(live.Wanted, p.floor(w))
	if w.Spec.Scaling != nil {
		count = cmp.Or(count, 1) // an HPA does not act on a workload with no replicas
	}
	return p.Pass.HandOverReplicas(ctx, live.Object, count)
}

// floor is the count that the manager must see to, for want of the activator.
func (p *pass) floor(w *render.Workload) int32 {
	main := w == p.plan.Engines[0]
	switch s := w.Spec.Scaling; {
	case w.Spec.Replicas != nil || (main && p.front.Scales()):
		return 0
	case s != nil && s.WVA == nil:
		return w.AwakeReplicas()
	case main && p.front.Abandons():
		return 1
	}
	return 0
}

// applyService keeps prefill pods out of the workload Service, as soon as other pods can take all requests.
func (p *pass) applyService(ctx context.Context) error {
	var live corev1.Service
	if _, err := p.Pass.Existing(ctx, p.plan.ServiceName(), &live); err != nil {
		return err
	}
	role := live.Spec.Selector[render.RoleLabel]
	if p.main != nil {
		role = p.main.Labels[render.RoleLabel]
		own := p.pods.of(p.plan.Engines[0])
		onlyOthersServe := podhealth.Summarize(own.with(render.RoleLabel, role)).Ready == 0 && podhealth.Summarize(own).Ready > 0
		if len(p.plan.Engines) == 1 || (onlyOthersServe && live.Spec.Selector[render.RoleLabel] != role) {
			role = ""
		}
	}
	desired := p.plan.WorkloadService(role)
	deployment, _ := p.plan.Engines[0].Names()
	return p.front.Apply(ctx, desired, activation.PodsService(desired, deployment), activation.Canary{})
}
