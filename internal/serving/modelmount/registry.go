package modelmount

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-serving/berth/internal/contract/origin"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/credentials"
	"github.com/berth-serving/berth/internal/serving/podspec"
)

const fetchPrefix = origin.FetchScheme + "://"

// IsFetched reports whether a source is an OCI artifact or image that is downloaded.
func IsFetched(uri string) bool { return scheme(tidy(uri)) == origin.FetchScheme }

// AsConfigured returns the source that the settings make of uri.
func AsConfigured(uri string, cfg *settings.Settings) string {
	if image, is := strings.CutPrefix(tidy(uri), "oci://"); is && cfg.StorageInitializer.OCI() == settings.OCIFetch {
		return fetchPrefix + image
	}
	return uri
}

// AsConfigured returns r with the sources that the settings make of its own.
func (r Request) AsConfigured(cfg *settings.Settings) Request {
	r.URI, r.Many = AsConfigured(r.URI, cfg), slices.Clone(r.Many)
	for i := range r.Many {
		r.Many[i].URI = AsConfigured(r.Many[i].URI, cfg)
	}
	return r
}

// ReachRegistries gives a container that uses the storage library the pod's pull secrets, and the cluster's mirrors.
func ReachRegistries(pod *corev1.PodSpec, c *corev1.Container, secrets credentials.PullSecrets, cfg *settings.Settings) {
	secrets.Mount(pod, c)
	if hosts := cfg.StorageInitializer.OCIPlainHTTP; len(hosts) > 0 {
		podspec.DefaultEnv(c, origin.PlainHTTPVariable, podspec.Literal(strings.Join(hosts, ",")))
	}
	var mirrors []origin.Mirror
	for _, m := range cfg.StorageInitializer.OCIMirrors {
		mirrors = append(mirrors, origin.Mirror{Registry: m.Registry, URL: m.URL, SendCredentials: bool(m.SendCredentials)})
		if strings.Contains(m.URL, origin.NodePlaceholder) {
			podspec.SetEnv(c, corev1.EnvVar{Name: origin.NodeVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}})
		}
	}
	if len(mirrors) > 0 {
		text, _ := json.Marshal(mirrors) // Strings always marshal.
		podspec.DefaultEnv(c, origin.MirrorsVariable, podspec.Literal(string(text)))
	}
}
