package revision

import (
	"encoding/json"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	lwsv1 "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
	"github.com/berth-serving/berth/internal/serving/modelpod"
)

// A workload says which revision it runs. That is enough to rebuild a history that was lost.
const (
	idsAnnotation         = "berth.serving.kserve.io/template-ids"
	ownerAnnotation       = "berth.serving.kserve.io/owner-hash"
	runtimeAnnotation     = "berth.serving.kserve.io/runtime-hash"
	credentialsAnnotation = "berth.serving.kserve.io/credentials-hash"
	namespaceAnnotation   = "berth.serving.kserve.io/template-namespace"
	// InheritedAnnotation is on a workload for as long as it runs the template that KServe wrote.
	InheritedAnnotation = "berth.serving.kserve.io/inherited"

	// NumberLabel has Revision.Number on the pods of a predictor that spans nodes.
	NumberLabel = "isvc.generation"

	restartedAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// formerAnnotations held the whole templates of a workload, in order, in Berth 0.2.
var formerAnnotations = []string{"berth.serving.kserve.io/template", "berth.serving.kserve.io/template-worker"}

// Mark notes on a workload that it runs r.
func (r *Revision) Mark(workload metav1.Object) {
	marks := labels.Set{ownerAnnotation: r.Hashes.Owner, runtimeAnnotation: r.Hashes.Runtime, credentialsAnnotation: r.Hashes.Credentials}
	marks[namespaceAnnotation] = workload.GetNamespace()
	if r.IsInherited() {
		marks[InheritedAnnotation] = "true"
	} else {
		marks[idsAnnotation] = strings.Join(r.IDs(), ",")
	}
	workload.SetAnnotations(labels.Merge(workload.GetAnnotations(), marks))
}

// RunsOn reports whether a workload is marked with r's templates.
func (r *Revision) RunsOn(workload metav1.Object) bool {
	ids := workload.GetAnnotations()[idsAnnotation]
	if r.IsInherited() {
		return ids == ""
	}
	return ids == strings.Join(r.IDs(), ",")
}

// Of reads the revision that a workload runs, whether Berth or KServe wrote it. Workers is the
// separate workload of its workers, or nil.
func Of(workload, workers metav1.Object) *Revision {
	marks := workload.GetAnnotations()
	r := &Revision{Templates: templatesOf(workload), Hashes: Hashes{marks[ownerAnnotation], marks[runtimeAnnotation], marks[credentialsAnnotation]}}
	r.Number, _ = strconv.ParseInt(workload.GetLabels()[NumberLabel], 10, 64)
	if workers != nil {
		r.Templates = append(r.Templates, templatesOf(workers)...)
	}
	if ids := strings.Split(marks[idsAnnotation], ","); ids[0] != "" {
		for i := range min(len(ids), len(r.Templates)) {
			r.Templates[i].ID = ids[i]
		}
	}
	return r
}

func templatesOf(workload metav1.Object) (templates []Template) {
	for i, live := range livePods(workload) {
		t := Template{ID: live.Labels[modelpod.TemplateLabel]}
		// kubectl rollout undo can bring the former annotation back, beside newer marks.
		former := []byte(workload.GetAnnotations()[formerAnnotations[i]])
		if workload.GetAnnotations()[idsAnnotation] == "" && json.Unmarshal(former, &t.Pod) == nil && len(t.Pod.Spec.Containers) > 0 {
			t.ID = digest.Bytes(former)
		} else {
			t.Pod = *live.DeepCopy()
			delete(t.Pod.Labels, modelpod.TemplateLabel)
			// kubectl owns this one. If Berth applied it, the next restart would be undone as drift.
			delete(t.Pod.Annotations, restartedAnnotation)
		}
		if workload.GetAnnotations()[InheritedAnnotation] != "" {
			t.ID = ""
		}
		templates = append(templates, t)
	}
	return templates
}

func livePods(workload metav1.Object) []*corev1.PodTemplateSpec {
	switch w := workload.(type) {
	case *thirdparty.Rollout:
		return []*corev1.PodTemplateSpec{&w.Spec.Template}
	case *thirdparty.KnativeService:
		return []*corev1.PodTemplateSpec{{ObjectMeta: w.Spec.Template.ObjectMeta, Spec: w.Spec.Template.Spec.PodSpec}}
	case *lwsv1.LeaderWorkerSet:
		group := &w.Spec.LeaderWorkerTemplate
		if group.LeaderTemplate == nil {
			return []*corev1.PodTemplateSpec{&group.WorkerTemplate}
		}
		return []*corev1.PodTemplateSpec{group.LeaderTemplate, &group.WorkerTemplate}
	}
	return []*corev1.PodTemplateSpec{&workload.(*appsv1.Deployment).Spec.Template}
}

// IsForeign reports whether KServe or Berth 0.2 was the last to write a workload. Neither keeps a history up to date.
func IsForeign(workload metav1.Object) bool {
	marks := workload.GetAnnotations()
	return marks[idsAnnotation] == "" && marks[InheritedAnnotation] == ""
}

// IsCopy reports whether a workload was restored from another namespace, whose addresses its pods may name.
func IsCopy(workload metav1.Object) bool {
	original := workload.GetAnnotations()[namespaceAnnotation]
	return original != "" && original != workload.GetNamespace()
}
