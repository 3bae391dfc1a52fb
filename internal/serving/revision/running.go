package revision

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

const (
	// ReasonInherited is the reason of TemplatePending while KServe's template runs.
	ReasonInherited = "InheritedFromKServe"
	// WorkerSlot is the slot of a LeaderWorkerSet's workers, if it has a leader's template too.
	WorkerSlot = "-worker"

	restartedAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// Running describes a workload that exists.
type Running struct {
	Labels, Annotations map[string]string
	// Broken is true if no pod serves and one has a fault, so a restart loses nothing.
	Broken bool

	// live has the workload's templates by slot. They share memory with the cache.
	live map[string]*corev1.PodTemplateSpec
}

// Of describes a stored workload.
func Of(workload metav1.Object, broken bool) *Running {
	r := &Running{Labels: workload.GetLabels(), Annotations: workload.GetAnnotations(), Broken: broken}
	if r.Annotations[templateAnnotation] == "" {
		r.live = templatesOf(workload)
	}
	return r
}

// templatesOf knows the kinds that KServe writes.
func templatesOf(workload metav1.Object) map[string]*corev1.PodTemplateSpec {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		return map[string]*corev1.PodTemplateSpec{"": &w.Spec.Template}
	case *thirdparty.KnativeService:
		return map[string]*corev1.PodTemplateSpec{"": {ObjectMeta: w.Spec.Template.ObjectMeta, Spec: w.Spec.Template.Spec.PodSpec}}
	case *lwsv1.LeaderWorkerSet:
		if w.Spec.LeaderWorkerTemplate.LeaderTemplate == nil {
			return map[string]*corev1.PodTemplateSpec{"": &w.Spec.LeaderWorkerTemplate.WorkerTemplate}
		}
		return map[string]*corev1.PodTemplateSpec{"": w.Spec.LeaderWorkerTemplate.LeaderTemplate, WorkerSlot: &w.Spec.LeaderWorkerTemplate.WorkerTemplate}
	}
	return nil
}

// recorded returns the template that was last applied to a slot, as JSON. If Berth has applied
// none, that is the one that KServe left.
func (r *Running) recorded(slot string, fresh *corev1.PodTemplateSpec) (template string, inherited bool, _ error) {
	live := r.live[slot]
	if live == nil || live.Labels[modelpod.TemplateLabel] != "" {
		return r.Annotations[templateAnnotation+slot], r.Annotations[InheritedAnnotation] != "", nil
	}
	if _, own := fresh.Annotations[restartedAnnotation]; !own {
		// It stays, since kubectl owns it. If it were applied, the next restart would be undone as drift.
		live = live.DeepCopy()
		delete(live.Annotations, restartedAnnotation)
	}
	data, err := json.Marshal(live)
	return string(data), true, err
}
