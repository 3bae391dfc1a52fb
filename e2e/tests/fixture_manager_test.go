//go:build e2e

package tests

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/e2e/internal/stack"
)

// rbacRefusal leaves out other refusals, such as that of a write to a namespace being deleted,
// or of an owner whose kind the API server has yet to learn of.
var rbacRefusal = regexp.MustCompile(`forbidden: (User |cannot set .* a resource you can't )|ValidatingAdmissionPolicy 'berth-`)

// checkManagerPermissions fails if the chart's RBAC rules have refused the manager anything, or if
// a crash has taken part of its log.
func checkManagerPermissions(ctx context.Context) error {
	return checkPermissionsIn(ctx, client.InNamespace(stack.BerthNamespace))
}

func checkPermissionsIn(ctx context.Context, opts ...client.ListOption) error {
	var pods corev1.PodList
	if err := env.List(ctx, &pods, opts...); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
			continue
		}
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 }) {
			return fmt.Errorf("the manager in pod %s has restarted", pod.Name)
		}
		log, err := env.Log(ctx, &pod, corev1.PodLogOptions{})
		if err != nil {
			return fmt.Errorf("reading the log of %s: %w", pod.Name, err)
		}
		for line := range strings.Lines(log) {
			if rbacRefusal.MatchString(line) {
				return fmt.Errorf("the chart does not give the manager a permission that it uses: %s", line)
			}
		}
	}
	return nil
}
