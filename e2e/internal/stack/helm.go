package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/e2e/internal/command"
	"github.com/berth-serving/berth/e2e/internal/kube"
	"github.com/berth-serving/berth/e2e/internal/poll"
)

// Helm runs helm on the cluster, outside the checkout. Unless args name another, the namespace is Berth's.
func (s *Stack) Helm(ctx context.Context, args ...string) (string, error) {
	helm, err := s.Cluster.Source.Helm(ctx)
	if err != nil {
		return "", err
	}
	cmd := s.command(ctx, helm, args)
	// These would send Helm to another cluster than the kubeconfig's.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "HELM_KUBE") })
	cmd.Env = append(cmd.Env, "HELM_NAMESPACE="+BerthNamespace)
	return command.Output(cmd)
}

// Kubectl runs kubectl on the cluster, outside the checkout.
func (s *Stack) Kubectl(ctx context.Context, args ...string) (string, error) {
	kubectl, err := s.Cluster.Kubectl()
	if err != nil {
		return "", err
	}
	return command.Output(s.command(ctx, kubectl, args))
}

func (s *Stack) command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, []string{"--kubeconfig", s.Cluster.Kubeconfig()})...)
	cmd.Dir = os.TempDir()
	// Given the chance, Helm marks the release as failed. Killed, it leaves one that blocks upgrades.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// InstallRelease installs or upgrades a release from a chart's folder or package, and waits for its pods.
func (s *Stack) InstallRelease(ctx context.Context, release, chart string, flags ...string) error {
	_, err := s.Helm(ctx, append([]string{"upgrade", "--install", release, chart, "--wait", "--timeout", kube.Patience.String()}, flags...)...)
	return err
}

// CRDs returns those of the group serving.kserve.io, and of Berth's own below it.
func (s *Stack) CRDs(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinitionList"})
	err := s.List(ctx, &all)
	return slices.DeleteFunc(all.Items, func(crd metav1.PartialObjectMetadata) bool {
		return !strings.HasSuffix(crd.Name, "."+serving.GroupName)
	}), err
}

// Uninstall leaves the cluster without Berth, its CRDs and their objects.
func (s *Stack) Uninstall(ctx context.Context) error {
	s.ensured.Clear()
	// The CRDs go first, while the managers are there to lift finalizers.
	err := poll.Until(ctx, kube.Patience, "Berth's CRDs to go", func(ctx context.Context) error {
		crds, err := s.CRDs(ctx)
		for i := 0; i < len(crds) && err == nil; i++ {
			err = client.IgnoreNotFound(s.Delete(ctx, &crds[i]))
		}
		if err == nil && len(crds) > 0 {
			return fmt.Errorf("%s is still there", crds[0].Name)
		}
		return err
	})
	if err != nil {
		return err
	}
	releases, err := s.Helm(ctx, "list", "--short")
	if err == nil && releases != "" {
		_, err = s.Helm(ctx, append([]string{"uninstall", "--no-hooks"}, strings.Fields(releases)...)...)
	}
	if err != nil {
		return err
	}
	return s.WaitForNoPods(ctx, client.InNamespace(BerthNamespace))
}

// WaitForNoPods waits until no pod matches.
func (s *Stack) WaitForNoPods(ctx context.Context, opts ...client.ListOption) error {
	return poll.Until(ctx, kube.Patience, "the pods to go", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.List(ctx, &pods, opts...); err != nil || len(pods.Items) == 0 {
			return err
		}
		return fmt.Errorf("%s is still there", pods.Items[0].Name)
	})
}
