// Package bundle gathers what a bug report needs into one archive. It reads no Secret and no model's
// log, and of the rest it keeps only text that cannot hold a secret or a prompt.
package bundle

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/version"
)

const (
	homeFolder  = "berth"
	logLines    = 2000
	maxLogBytes = 4 << 20
	logTimeout  = 10 * time.Second
)

var (
	// ownKinds are Berth's additions to KServe's API. Keys and usage reports tell of callers, and so are left out.
	ownKinds = []string{"ModelGrant", "UsageLimit", "ClusterUsageLimit", "SignaturePolicy", "ClusterSignaturePolicy"}
	// childKinds are read by their labels, both for models and for Berth's own programs.
	childKinds = []schema.GroupVersionKind{
		appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
		corev1.SchemeGroupVersion.WithKind("Pod"), corev1.SchemeGroupVersion.WithKind("Service"),
		autoscalingv2.SchemeGroupVersion.WithKind("HorizontalPodAutoscaler"),
		{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, {Group: "gateway.networking.k8s.io", Version: "v1", Kind: "HTTPRoute"},
		{Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"}, {Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject"},
		{Group: "serving.knative.dev", Version: "v1", Kind: "Service"}, {Group: "argoproj.io", Version: "v1alpha1", Kind: "Rollout"},
	}
)

// A Summary is the archive's first file.
type Summary struct {
	Plugin     string    `json:"plugin"`
	Kubernetes string    `json:"kubernetes"`
	Created    time.Time `json:"created"`
	// Components has the version and the ready pods of each of Berth's programs.
	Components []string `json:"components"`
	// Missing says what could not be read.
	Missing []string `json:"missing,omitempty"`
}

// A collector writes one archive.
type collector struct {
	Summary
	cluster *cluster.Cluster
	archive *zip.Writer
	// included has the objects whose Events belong in the archive.
	included sets.Set[types.UID]
	// err is the first failure to write.
	err error
}

// Write archives the resources of a namespace, or of all, and Berth's own programs. Home is the
// namespace of those. What cannot be read is named in the Summary.
func Write(ctx context.Context, out io.Writer, c *cluster.Cluster, namespace, home string) (*Summary, error) {
	server, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerVersion() // Connect has checked the config.
	if err != nil {
		return nil, err
	}
	b := &collector{
		Summary: Summary{Plugin: version.Version, Kubernetes: server.GitVersion, Created: time.Now().UTC()},
		cluster: c, archive: zip.NewWriter(out), included: sets.New[types.UID](),
	}
	b.addResources(ctx, namespace)
	b.addEvents(ctx, "models", namespace)
	b.addInstallation(ctx, home)
	b.addYAML("summary.yaml", b.Summary)
	return &b.Summary, cmp.Or(ctx.Err(), b.err, b.archive.Close())
}

func (b *collector) addResources(ctx context.Context, namespace string) {
	for _, kind := range kinds.All {
		b.addObjects("resources", kind.GVK(), b.list(ctx, kind.GVK(), client.InNamespace(namespace)))
	}
	for _, kind := range ownKinds {
		gvk := berthv1alpha1.GroupVersion.WithKind(kind)
		b.addObjects("resources", gvk, b.list(ctx, gvk, client.InNamespace(namespace)))
	}
	for _, gvk := range childKinds {
		var children []cluster.Object
		for _, selector := range cluster.Selectors() {
			children = append(children, b.list(ctx, gvk, client.InNamespace(namespace), selector)...)
		}
		b.addObjects("models", gvk, children)
	}
}

// addInstallation reads the namespace home alone, and no model's pod there, since a tenant can give a model Berth's own labels.
func (b *collector) addInstallation(ctx context.Context, home string) {
	components, err := b.cluster.Components(ctx, home)
	b.noteMissing("Berth's programs", err)
	for _, c := range components {
		if c.Namespace == home {
			b.Components = append(b.Components, fmt.Sprintf("%s %s, %d of %d ready", c.Name, c.Version, c.Ready, c.Wanted))
		} else if c.Name != "" {
			b.noteMissing(c.Name+" in "+c.Namespace, errors.New("if that is Berth's namespace, name it with --berth-namespace"))
		}
	}
	for _, gvk := range childKinds {
		b.addObjects(homeFolder, gvk, b.list(ctx, gvk, client.InNamespace(home), cluster.PartOfBerth))
	}
	b.addEvents(ctx, homeFolder, home)
	b.addSettings(ctx, home)
	var pods corev1.PodList
	b.noteMissing("the pods in "+home, b.cluster.List(ctx, &pods, client.InNamespace(home), cluster.PartOfBerth))
	for i := range pods.Items {
		if cluster.OwnerOf(&pods.Items[i]) == "" {
			b.addLogs(ctx, &pods.Items[i])
		}
	}
}

func (b *collector) addEvents(ctx context.Context, folder, namespace string) {
	gvk := corev1.SchemeGroupVersion.WithKind("Event")
	b.addObjects(folder, gvk, slices.DeleteFunc(b.list(ctx, gvk, client.InNamespace(namespace)), func(event cluster.Object) bool {
		return !b.included.Has(cluster.As[corev1.Event](event).InvolvedObject.UID)
	}))
}

func (b *collector) addSettings(ctx context.Context, namespace string) {
	var config corev1.ConfigMap
	b.noteMissing("the settings", client.IgnoreNotFound(b.cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: settings.ConfigMapName}, &config)))
	sections := map[string]any{}
	for key, text := range config.Data {
		var section any
		if json.Unmarshal([]byte(text), &section) != nil {
			section = text
		}
		sections[key] = section
	}
	b.addYAML(path.Join(homeFolder, "settings.yaml"), redact(sections))
}

// addLogs takes the log of Berth's own container, and after a restart also that of its last run.
func (b *collector) addLogs(ctx context.Context, pod *corev1.Pod) {
	container := pod.Spec.Containers[0].Name
	runs := map[string]bool{".log": false}
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container && s.RestartCount > 0 }) {
		runs[".previous.log"] = true
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for suffix, previous := range runs {
		opts := &corev1.PodLogOptions{Container: container, Previous: previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(maxLogBytes))}
		if log, err := b.cluster.Core.Pods(pod.Namespace).GetLogs(pod.Name, opts).Do(ctx).Raw(); err != nil {
			b.noteMissing("the log of "+pod.Name, err)
		} else {
			b.addFile(path.Join(homeFolder, "logs", pod.Name+suffix), redactLog(string(log)))
		}
	}
}

func (b *collector) list(ctx context.Context, gvk schema.GroupVersionKind, opts ...client.ListOption) []cluster.Object {
	all, err := b.cluster.All(ctx, gvk, opts...)
	b.noteMissing(gvk.GroupKind().String(), err)
	return all
}

func (b *collector) noteMissing(what string, err error) {
	if err != nil {
		b.Missing = slices.Compact(append(b.Missing, what+": "+scrub(err.Error())))
	}
}

func (b *collector) addObjects(folder string, gvk schema.GroupVersionKind, objects []cluster.Object) {
	var documents [][]byte
	for _, obj := range objects {
		b.included.Insert(obj.GetUID())
		text, _ := yaml.Marshal(redact(obj.Object)) // It came from JSON.
		documents = append(documents, text)
	}
	if len(documents) > 0 {
		b.addFile(path.Join(folder, strings.ToLower(gvk.GroupKind().String())+".yaml"), bytes.Join(documents, []byte("---\n")))
	}
}

func (b *collector) addYAML(name string, value any) {
	text, _ := yaml.Marshal(value) // These are plain data.
	b.addFile(name, text)
}

func (b *collector) addFile(name string, content []byte) {
	file, err := b.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: b.Created})
	if err == nil {
		_, err = file.Write(content)
	}
	b.err = cmp.Or(b.err, err)
}
