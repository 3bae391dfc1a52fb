package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

// A Mount asks for a model's files in one pod template.
type Mount struct {
	// Pod is the template before anything is mounted.
	Pod   *corev1.PodTemplateSpec
	Files modelmount.Request
	// CacheURI is the source that a model cache may supply, or empty. Status is the resource's stored one.
	CacheURI string
	Status   *serving.Status
	// Inject adds the files to the template, from what the cluster holds for them.
	Inject func(modelmount.Inputs) (modelmount.Result, error)
}

// Mount finds a model's cache, storage container and credentials. It comes before the revision is rendered.
func (r *Runner) Mount(ctx context.Context, m Mount, cfg *settings.Settings) error {
	s := r.scope
	query := modelcache.Query{Service: r.resource, Status: m.Status, URI: m.CacheURI, MountPath: modelmount.DefaultPath}
	if m.Files.Confidential != nil {
		query.URI = "" // A cache holds the files as they were downloaded.
	}
	if err := r.engine.caches.Mark(ctx, s, query, m.Pod, cfg); err != nil {
		return err
	}
	gatherer := modelmount.Gatherer{Cache: s.Cache, Objects: s.References, Settings: cfg}
	inputs, err := gatherer.Gather(ctx, s.Owner.Namespace, m.Pod, m.Files)
	if err != nil {
		return err
	}
	mounted, err := m.Inject(inputs)
	if err != nil || !mounted.SharedCA {
		return err
	}
	return gatherer.ShareCA(ctx, s.Writer, s.Owner.Namespace)
}
