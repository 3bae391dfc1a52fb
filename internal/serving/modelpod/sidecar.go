package modelpod

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/modelmount"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const (
	// sidecarAnnotation holds a Sidecar and its image, since a Knative pod is injected each time it starts.
	sidecarAnnotation = "berth.serving.kserve.io/sidecar"
	// kservePrefix starts the annotations in which KServe's templates ask for the same.
	kservePrefix = "internal.serving.kserve.io/"

	defaultLoggerAccount = "logger-sa"
)

// A Sidecar is what a pod's owner wants of its agent container. The zero value is no container.
type Sidecar struct {
	Logger  *v1beta1.LoggerSpec `json:"logger,omitempty"`
	Batcher *v1beta1.Batcher    `json:"batcher,omitempty"`
	// Models names the ConfigMap that lists the models to load.
	Models string `json:"models,omitempty"`
}

// IsEmpty reports whether the pod needs no sidecar.
func (s Sidecar) IsEmpty() bool { return s == Sidecar{} }

// RoleIn returns the role of a component's pod that has this sidecar.
func (s Sidecar) RoleIn(component v1beta1.ComponentType) modelmount.Role {
	switch {
	case s.Models != "":
		return modelmount.ServesMany
	case component == v1beta1.PredictorComponent:
		return modelmount.Serves
	}
	return modelmount.Helps
}

// Proxies reports whether requests must pass through the sidecar.
func (s Sidecar) Proxies() bool { return s.Logger != nil || s.Batcher != nil }

// IsProxied reports whether a template, Berth's or KServe's, has a sidecar that requests must pass through.
func IsProxied(pod *corev1.PodTemplateSpec) bool {
	if c := podspec.Container(pod.Spec.Containers, sidecarapi.Container); c != nil {
		return slices.Contains(c.Args, "--enable-batcher") || slices.Contains(c.Args, "--log-mode")
	}
	return sidecarOfKServe(pod.Annotations).Proxies()
}

// LogURL returns the logger's sink.
func (s Sidecar) LogURL(cfg *settings.Settings) string {
	return cmp.Or(strings.TrimSpace(ptr.Deref(s.Logger.URL, "")), cfg.Logger.DefaultURL)
}

// LogsToStore reports whether there is a logger, and its sink is a blob store.
func (s Sidecar) LogsToStore(cfg *settings.Settings) bool {
	return s.Logger != nil && !strings.HasPrefix(strings.ToLower(s.LogURL(cfg)), "http")
}

// UsesStorage reports whether the sidecar needs credentials.
func (s Sidecar) UsesStorage(cfg *settings.Settings) bool {
	return s.Models != "" || s.LogsToStore(cfg)
}

// WithStoreOf returns s with the store settings that its logger lacks taken from the predictor's.
func (s Sidecar) WithStoreOf(predictor *v1beta1.LoggerSpec) Sidecar {
	if s.Logger != nil && predictor != nil {
		l := *s.Logger
		l.Storage, l.MarshallerURL = cmp.Or(l.Storage, predictor.Storage), cmp.Or(l.MarshallerURL, predictor.MarshallerURL)
		l.BatchSize, l.BatchInterval = cmp.Or(l.BatchSize, predictor.BatchSize), cmp.Or(l.BatchInterval, predictor.BatchInterval)
		s.Logger = &l
	}
	return s
}

// SidecarAccess holds the credentials of a sidecar, for each account that it uses.
type SidecarAccess struct {
	Accounts []credentials.Access
	// PullSecrets are the pod's, if the sidecar loads models.
	PullSecrets credentials.PullSecrets
	// Outlines describe the credentials without their values.
	Outlines []credentials.Outline
	// Fault says why they will not do. The pod is complete without them.
	Fault error
}

// Gather reads the credentials of the pod's own account for its models, and those of the logger's for its store.
func (s Sidecar) Gather(ctx context.Context, from credentials.Getter, namespace string, pod *corev1.PodTemplateSpec, cfg *settings.Settings) (all SidecarAccess, err error) {
	var queries []credentials.Query
	if s.Models != "" {
		if all.PullSecrets, err = credentials.FindPullSecrets(ctx, from, namespace, &pod.Spec); err != nil {
			return all, err
		}
		queries = append(queries, credentials.Query{Namespace: namespace, ServiceAccount: pod.Spec.ServiceAccountName, Annotations: pod.Annotations})
	}
	if s.LogsToStore(cfg) {
		own := ptr.Deref(ptr.Deref(s.Logger.Storage, v1beta1.LoggerStorageSpec{}).ServiceAccountName, "")
		queries = append(queries, credentials.Query{
			Namespace: namespace, ServiceAccount: cmp.Or(strings.TrimSpace(own), cfg.Logger.Storage.ServiceAccount, defaultLoggerAccount),
		})
	}
	for _, query := range queries {
		found, err := credentials.Gather(ctx, from, cfg.Credentials, query)
		if err != nil {
			return all, err
		}
		access, fault := credentials.FromAccount(cfg.Credentials, found)
		all.Accounts, all.Fault = append(all.Accounts, access), cmp.Or(all.Fault, fault)
		if len(access.Env)+len(access.Volumes) > 0 {
			all.Outlines = append(all.Outlines, credentials.Outlines(found, access)...)
		}
	}
	return all, nil
}

type deferredSidecar struct {
	Sidecar
	Image string `json:"image"`
}

// Defer writes s into pod's annotations, for the pod webhook to inject.
func (s Sidecar) Defer(pod *corev1.PodTemplateSpec, cfg *settings.Settings) {
	if !s.IsEmpty() {
		text, _ := json.Marshal(deferredSidecar{s, cfg.Agent.Image}) // strings and numbers always marshal
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, sidecarAnnotation, string(text))
	}
}

// DeferredSidecar reads back what Defer wrote, and returns the settings to inject it with. For a
// template of KServe's, which lacks the store's settings, it calls predictorLogger.
func DeferredSidecar(pod *corev1.PodTemplateSpec, cfg *settings.Settings, predictorLogger func() *v1beta1.LoggerSpec) (Sidecar, *settings.Settings, error) {
	text, found := pod.Annotations[sidecarAnnotation]
	if !found {
		s := sidecarOfKServe(pod.Annotations)
		if s.Logger != nil {
			s = s.WithStoreOf(predictorLogger())
		}
		return s, cfg, nil
	}
	var deferred deferredSidecar
	if err := json.Unmarshal([]byte(text), &deferred); err != nil {
		return Sidecar{}, nil, fmt.Errorf("the annotation %s cannot be read: %w", sidecarAnnotation, err)
	}
	pinned := *cfg
	pinned.Agent.Image = cmp.Or(deferred.Image, cfg.Agent.Image)
	return deferred.Sidecar, &pinned, nil
}

func sidecarOfKServe(annotations map[string]string) (s Sidecar) {
	get := func(key string) string { return annotations[kservePrefix+key] }
	list := func(key string) []string { return strings.FieldsFunc(get(key), func(r rune) bool { return r == ',' }) }
	if get("logger") == "true" {
		s.Logger = &v1beta1.LoggerSpec{
			URL: new(get("logger-sink-url")), Mode: v1beta1.LoggerMode(get("logger-mode")),
			MetadataHeaders: list("logger-metadata-headers"), MetadataAnnotations: list("logger-metadata-annotations"),
		}
	}
	if get("batcher") == "true" {
		s.Batcher = &v1beta1.Batcher{
			MaxBatchSize: settings.Text(get("batcher-max-batchsize")).Count(), MaxLatency: settings.Text(get("batcher-max-latency")).Count(),
		}
	}
	if get("agent") == "true" {
		s.Models = get("configVolumeName")
	}
	return s
}
