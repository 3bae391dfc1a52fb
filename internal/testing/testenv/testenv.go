// Package testenv runs a real etcd and kube-apiserver for tests. No kubelet or controller of
// Kubernetes runs, so a test writes the status that they would.
package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/berth-serving/berth/internal/testing/tool"
)

// Start starts env with the binaries that hack/tool.sh finds or fetches.
func Start(env *envtest.Environment) error {
	assets, err := tool.Path("envtest")
	if err != nil {
		return err
	}
	env.BinaryAssetsDirectory = assets
	env.UseExistingCluster = new(false)
	env.ErrorIfCRDPathMissing = true
	env.ControlPlaneStartTimeout, env.ControlPlaneStopTimeout = 2*time.Minute, time.Minute
	env.CRDInstallOptions.MaxTime = 2 * time.Minute
	env.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	_, err = env.Start()
	return err
}

// ModuleFile returns the path of a file in a Go module, such as another project's CRD. The module
// is downloaded by itself, and never becomes a dependency.
func ModuleFile(moduleAtVersion, file string) (string, error) {
	download := exec.Command("go", "mod", "download", "-json", moduleAtVersion)
	download.Dir, download.Env = os.TempDir(), append(os.Environ(), "GOWORK=off")
	out, err := download.Output()
	var module struct{ Dir, Error string }
	if err := errors.Join(err, json.Unmarshal(out, &module)); err != nil {
		return "", fmt.Errorf("downloading %s: %s: %w", moduleAtVersion, module.Error, err)
	}
	return filepath.Join(module.Dir, file), nil
}

// A Webhook is one path of a manager, and the resource that it is called for.
type Webhook struct{ Path, Group, Version, Resource string }

// Webhooks returns the options that register hooks, as mutating or validating by their paths.
func Webhooks(hooks ...Webhook) envtest.WebhookInstallOptions {
	meta := metav1.ObjectMeta{Name: "test"}
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta}, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta}
	for i, hook := range hooks {
		operations := []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
		if hook.Resource == "pods" {
			operations = operations[:1]
		}
		w := admissionv1.ValidatingWebhook{
			Name:                    fmt.Sprintf("hook%d.berth.test", i),
			ClientConfig:            admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Path: new(strings.TrimPrefix(hook.Path, "/"))}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(30)),
			MatchPolicy:             new(admissionv1.Exact),
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: SkipAdmission, Operator: metav1.LabelSelectorOpDoesNotExist},
			}},
			Rules: []admissionv1.RuleWithOperations{{Operations: operations, Rule: admissionv1.Rule{
				APIGroups: []string{hook.Group}, APIVersions: []string{hook.Version}, Resources: []string{hook.Resource},
			}}},
		}
		if !strings.HasPrefix(hook.Path, "/mutate") {
			validating.Webhooks = append(validating.Webhooks, w)
			continue
		}
		mutating.Webhooks = append(mutating.Webhooks, admissionv1.MutatingWebhook{
			Name: w.Name, ClientConfig: w.ClientConfig, SideEffects: w.SideEffects, AdmissionReviewVersions: w.AdmissionReviewVersions,
			TimeoutSeconds: w.TimeoutSeconds, MatchPolicy: w.MatchPolicy, ObjectSelector: w.ObjectSelector, Rules: w.Rules,
		})
	}
	return envtest.WebhookInstallOptions{
		MutatingWebhooks:   []*admissionv1.MutatingWebhookConfiguration{mutating},
		ValidatingWebhooks: []*admissionv1.ValidatingWebhookConfiguration{validating},
	}
}

// SkipAdmission is a label with which a test stores an object that the webhooks never saw.
const SkipAdmission = "berth.test/skip-admission"

// Eventually retries check until it passes, and otherwise fails the test with its last complaint.
func Eventually(t testing.TB, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 10*time.Millisecond)
}
