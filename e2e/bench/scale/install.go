package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

// The load is in one namespace. The services whose latency is measured are in another.
const (
	loadNamespace  = "load"
	probeNamespace = "probe"
)

// A rig is a cluster with managers, and with an observer that simulates the pods.
type rig struct {
	*controlPlane
	managers map[*kind]*manager
	*observer
}

// withCluster runs measure on a new cluster. The logs stay if that fails.
func (b *bench) withCluster(ctx context.Context, what string, kinds []*kind, measure func(context.Context, *rig) error) (err error) {
	fmt.Fprintln(os.Stderr, "Running", what)
	r := &rig{controlPlane: &controlPlane{assets: b.assets}, managers: map[*kind]*manager{}}
	if r.dir, err = os.MkdirTemp("", "berth-bench-"); err != nil {
		return err
	}
	running, cancel := context.WithCancel(ctx)
	if err = b.install(running, r, kinds); err == nil {
		err = measure(running, r)
	}
	cancel()
	r.stop()
	if err == nil || ctx.Err() != nil {
		return errors.Join(err, os.RemoveAll(r.dir))
	}
	return errors.Join(fmt.Errorf("%s, whose logs are in %s: %w", what, r.dir, err), os.RemoveAll(r.path("etcd")))
}

func (b *bench) install(ctx context.Context, r *rig, kinds []*kind) (err error) {
	var names []string
	for _, k := range kinds {
		names = append(names, k.manager)
	}
	if err := r.start(ctx, names); err != nil {
		return err
	}
	for _, name := range []string{home, loadNamespace, probeNamespace} {
		if err := r.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return err
		}
	}
	for _, folder := range []string{"crd", "rbac/*", "runtimes", "presets"} {
		if err := r.createAll(ctx, b.source.Path("config/"+folder+"/*.yaml")); err != nil {
			return err
		}
	}
	for _, k := range kinds {
		if r.managers[k], err = b.startManager(ctx, r.controlPlane, k); err != nil {
			return err
		}
	}
	r.observer, err = observe(ctx, r.controlPlane, kinds)
	return err
}

// createAll waits for each object's kind to be served.
func (c *controlPlane) createAll(ctx context.Context, pattern string) error {
	files, _ := filepath.Glob(pattern) // The pattern is well formed.
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		objects, err := kube.Decode(text)
		for i := 0; err == nil && i < len(objects); i++ {
			obj := objects[i]
			obj.SetNamespace(home) // The client drops it from a cluster's object.
			err = poll.Until(ctx, time.Minute, file+" to be accepted", func(ctx context.Context) error { return c.Create(ctx, obj) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// grant gives a manager the rules that its chart does.
func (c *controlPlane) grant(ctx context.Context, name string) error {
	return c.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: name}},
	})
}

func (c *controlPlane) registerWebhooks(ctx context.Context, k *kind, port string) error {
	meta := metav1.ObjectMeta{Name: k.manager}
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta}, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta}
	for _, hook := range k.webhooks {
		action, version, kind := hook[0], hook[1], hook[2]
		w := admissionv1.ValidatingWebhook{
			Name:         kind + "." + serving.GroupName,
			ClientConfig: admissionv1.WebhookClientConfig{URL: new(fmt.Sprintf("https://127.0.0.1:%s/%s-serving-kserve-io-%s-%s", port, action, version, kind)), CABundle: c.certificate},
			SideEffects:  new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{serving.GroupName}, APIVersions: []string{version}, Resources: []string{kind + "s"}},
			}},
		}
		if action == "validate" {
			validating.Webhooks = append(validating.Webhooks, w)
			continue
		}
		mutating.Webhooks = append(mutating.Webhooks, admissionv1.MutatingWebhook{
			Name: w.Name, ClientConfig: w.ClientConfig, SideEffects: w.SideEffects, AdmissionReviewVersions: w.AdmissionReviewVersions, Rules: w.Rules,
		})
	}
	return errors.Join(c.Create(ctx, mutating), c.Create(ctx, validating))
}
