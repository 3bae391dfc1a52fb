package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PartOfBerth selects what Berth's charts installed.
var PartOfBerth = client.MatchingLabels{"app.kubernetes.io/part-of": "berth"}

// NameLabel has the name of a Component, on its workload and its pods.
const NameLabel = "app.kubernetes.io/name"

// A Component is a workload that one of Berth's charts installed.
type Component struct {
	Name, Namespace, Version string
	// Ref names the workload for kubectl.
	Ref           string
	Ready, Wanted int32
	Args          []string
	Env           map[string]string
}

// Components returns Berth's workloads. If the user may not list all namespaces, it looks only in the
// namespace home.
func (c *Cluster) Components(ctx context.Context, home string) ([]Component, error) {
	all, err := c.components(ctx, "")
	if apierrors.IsForbidden(err) {
		return c.components(ctx, home)
	}
	return all, err
}

func (c *Cluster) components(ctx context.Context, namespace string) (all []Component, _ error) {
	var deployments appsv1.DeploymentList
	var daemons appsv1.DaemonSetList
	opts := []client.ListOption{client.InNamespace(namespace), PartOfBerth}
	if err := cmp.Or(c.List(ctx, &deployments, opts...), c.List(ctx, &daemons, opts...)); err != nil {
		return nil, err
	}
	for _, d := range deployments.Items {
		all = append(all, describe("deployment", &d, d.Spec.Template.Spec.Containers[0], d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 1)))
	}
	for _, d := range daemons.Items {
		all = append(all, describe("daemonset", &d, d.Spec.Template.Spec.Containers[0], d.Status.NumberReady, d.Status.DesiredNumberScheduled))
	}
	slices.SortStableFunc(all, func(a, b Component) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

func describe(kind string, workload client.Object, main corev1.Container, ready, wanted int32) Component {
	c := Component{
		Name: workload.GetLabels()[NameLabel], Version: workload.GetLabels()["app.kubernetes.io/version"],
		Namespace: workload.GetNamespace(), Ref: kind + "/" + workload.GetName(), Ready: ready, Wanted: wanted, Args: main.Args, Env: map[string]string{},
	}
	for _, v := range main.Env {
		c.Env[v.Name] = v.Value
	}
	return c
}

// Getenv returns one of the component's variables.
func (c Component) Getenv(name string) string { return c.Env[name] }

// Watches reports whether the component works on a namespace.
func (c Component) Watches(namespace string) bool {
	for _, arg := range c.Args {
		if list, limited := strings.CutPrefix(arg, "--watch-namespaces="); limited && list != "" && namespace != "" {
			return slices.Contains(strings.Split(list, ","), namespace)
		}
	}
	return true
}

// Responsible returns the component of that name that works on a namespace, or nil.
func Responsible(all []Component, name, namespace string) *Component {
	if i := slices.IndexFunc(all, func(c Component) bool { return c.Name == name && c.Watches(namespace) }); i >= 0 {
		return &all[i]
	}
	return nil
}
