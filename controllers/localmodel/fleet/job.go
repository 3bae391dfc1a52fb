package fleet

import (
	"cmp"
	"context"
	"maps"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/base/names"
	"github.com/berth-serving/berth/internal/contract/downloadjob"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	reasonNoAccount = "ServiceAccountNotFound"

	stagingVolume = "kserve-pvc-source"
	// minJobTTL gives the agent time to see how a Job ended.
	minJobTTL = 60
)

// A jobTemplate is the part of a download's pod that is the same on every node.
type jobTemplate struct {
	pod  corev1.PodTemplateSpec
	hash string
	err  error
}

// template renders a cache's pod, with the credentials that its Jobs' namespace holds.
func (p *pass) template(ctx context.Context, c *cache) *jobTemplate {
	if c.template != nil {
		return c.template
	}
	t := &jobTemplate{pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy:      corev1.RestartPolicyNever,
		ServiceAccountName: c.Spec.ServiceAccountName,
		// Workload identity brings a token of its own.
		AutomountServiceAccountToken: new(false),
		Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(int64(downloadjob.User)), RunAsNonRoot: new(true),
			FSGroup: new(int64(*p.cfg.LocalModel.FSGroup.Count())), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}}
	c.template, t.err = t, p.addDownloader(ctx, c, &t.pod)
	t.hash, _ = digest.JSON(t.pod) // a pod always marshals
	if reason, _ := failure.Describe(t.err); t.err != nil && reason == failure.ReconcileFailed {
		p.fail(t.err)
	}
	return t
}

func (p *pass) addDownloader(ctx context.Context, c *cache, pod *corev1.PodTemplateSpec) error {
	namespace := cmp.Or(c.GetNamespace(), p.cfg.LocalModel.JobNamespace)
	if name := c.Spec.ServiceAccountName; name != "" {
		err := p.gatherer.Objects.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &corev1.ServiceAccount{})
		if apierrors.IsNotFound(err) {
			return failure.Stall(reasonNoAccount, "there is no ServiceAccount %s in namespace %s, where this cache downloads; create it there, with its Secrets", name, namespace)
		}
	}
	request := modelmount.Request{URI: c.Spec.SourceModelURI}
	if s := c.Spec.Storage; s != nil && s.Key != nil {
		request.Storage = &v1beta1.StorageSpec{Key: s.Key, Parameters: s.Parameters}
	}
	inputs, err := p.gatherer.Gather(ctx, namespace, pod, request)
	if err != nil {
		return err
	}
	result, err := modelmount.Downloader(pod, namespace, stagingVolume, request, inputs, p.cfg)
	if err := cmp.Or(err, result.AccessError); err != nil || !result.SharedCA {
		return err
	}
	return p.gatherer.ShareCA(ctx, p.shared, namespace)
}

// renderJob returns the Job that a node's agent has asked for.
func (s *snapshot) renderJob(p *placement, t *jobTemplate) *batchv1.Job {
	c, pod, claim := p.cache, t.pod.DeepCopy(), p.download().claim
	labels := map[string]string{modelcache.Label: p.version.copy.ID(), modelcache.JobNodeLabel: modelcache.JobNode(p.node.Name), "model": names.Label(c.GetName(), "")}
	if c.GetNamespace() != "" {
		labels["modelNamespace"] = c.GetNamespace()
	}
	pod.Labels = maps.Clone(labels)
	pod.Labels["sidecar.istio.io/inject"] = "false" // A sidecar would keep the Job from ending.
	pod.Spec.NodeName = p.node.Name
	podspec.AddVolume(&pod.Spec, corev1.Volume{Name: stagingVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}})
	limit := modelcache.SizeLimit(p.node.entries, &v1alpha1.LocalModelInfo{Namespace: c.GetNamespace(), SourceModelURI: c.Spec.SourceModelURI, Version: p.version.Name})
	podspec.SetEnv(&pod.Spec.Containers[0],
		corev1.EnvVar{Name: downloadjob.JobVariable, Value: podspec.Literal(p.reported.Job)},
		corev1.EnvVar{Name: downloadjob.RevisionVariable, Value: podspec.Literal(p.version.Revision)},
		corev1.EnvVar{Name: downloadjob.MaxBytesVariable, Value: strconv.FormatInt(limit, 10)},
	)
	if sum := p.version.adoptedChecksum; sum != "" {
		podspec.SetEnv(&pod.Spec.Containers[0], corev1.EnvVar{Name: downloadjob.ChecksumVariable, Value: podspec.Literal(sum)})
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: claim.Namespace, Name: p.reported.Job, Labels: labels,
			Annotations:     map[string]string{hashAnnotation: t.hash, claimAnnotation: claim.Name},
			OwnerReferences: ownedBy("LocalModelNode", p.node.stored),
		},
		Spec: batchv1.JobSpec{
			Template:                *pod,
			BackoffLimit:            new(int32(0)), // The agent decides when to try again.
			TTLSecondsAfterFinished: new(max(*s.cfg.LocalModel.JobTTL.Count(), minJobTTL)),
		},
	}
}
