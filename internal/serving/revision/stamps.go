package revision

import (
	"slices"
	"strings"
)

// stampPrefixes start the labels and annotations that backup and deploy tools put on every object they touch.
var stampPrefixes = []string{
	"velero.io/", "k10.kasten.io/", "triliovault.trilio.io/",
	"helm.sh/", "meta.helm.sh/", "argocd.argoproj.io/", "helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/",
	"config.kubernetes.io/", "config.k8s.io/", "applyset.kubernetes.io/", "configmanagement.gke.io/", "configsync.gke.io/",
	"kapp.k14s.io/", "objectset.rio.cattle.io/", "skaffold.dev/", "pulumi.com/",
}

var stampKeys = []string{
	"app.kubernetes.io/managed-by", "app.kubernetes.io/instance", "app.kubernetes.io/version", "kubernetes.io/change-cause",
	"chart", "heritage", // Older Helm charts use these.
}

// IsStamp reports whether a label or an annotation of a resource only says which tool applied or restored it.
func IsStamp(key string) bool {
	return slices.Contains(stampKeys, key) || slices.ContainsFunc(stampPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
