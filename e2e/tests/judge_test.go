//go:build e2e

package tests

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/e2e/internal/stack"
	"github.com/berth-serving/berth/e2e/internal/traffic"
)

func (f *fixture) rolloutSpec(text string) (spec *serving.RolloutSpec) {
	require.NoError(f.t, yaml.UnmarshalStrict([]byte(text), &spec))
	return spec
}

// try edits the model to answer with a name, and to be judged as a spec in YAML says.
func (d *trafficFixture) try(name, rollout string, percent *int64, more ...corev1.EnvVar) {
	d.t.Helper()
	d.edit(d.model, func() {
		p := &d.model.Spec.Predictor
		p.Containers[0].Env = append([]corev1.EnvVar{{Name: traffic.NameVariable, Value: name}}, more...)
		p.CanaryTrafficPercent, p.Rollout = percent, d.rolloutSpec(rollout)
	})
}

// sendUntil sends requests until a service's canary has the reason, and returns the condition's message.
func (d *trafficFixture) sendUntil(service *v1beta1.InferenceService, o traffic.Order, reason string) string {
	d.t.Helper()
	o.Callers, o.Each = 4, 5
	d.eventually("the verdict "+reason, func(ctx context.Context) error {
		d.send(o)
		err := env.Get(ctx, client.ObjectKeyFromObject(service), service)
		if c := service.Status.Condition(v1beta1.CanaryReady); err == nil && (c == nil || c.Reason != reason) {
			return fmt.Errorf("the rollouts are %+v", service.Status.Rollouts)
		}
		return err
	})
	return service.Status.Condition(v1beta1.CanaryReady).Message
}

func TestJudgedCanariesAreRolledBack(t *testing.T) {
	t.Parallel()
	d := newTrafficFixture(t)
	d.serve(d.model)
	stable, order := d.podOf("v1"), d.outside(traffic.Order{})
	d.awaitAnswers(order, "v1")

	d.try("failing", "", new(int64(30)), corev1.EnvVar{Name: traffic.StatusVariable, Value: "500"})
	require.Regexp(t, `(\d+) of the canary's \d+ requests failed, and 0 of`, d.sendUntil(d.model, order, v1beta1.ReasonErrorRate))
	d.awaitAnswers(order, "v1")

	d.try("slow", "{latency: {}, steps: [{percent: 30, approval: true}]}", nil, corev1.EnvVar{Name: traffic.DelayVariable, Value: "1s"})
	require.Contains(t, d.sendUntil(d.model, order, v1beta1.ReasonLatency), "on the canary")
	d.awaitAnswers(order, "v1")

	require.Equal(t, []string{"v1"}, d.under(order, func() {
		d.try("wrong", "{samples: [{name: greeting, path: /, body: {}, expect: [{matches: ^v}]}]}", new(int64(50)))
		d.awaitCanary(v1beta1.ReasonSample, 0)
	}))
	d.berth(0, "rollout", "retry", d.model.Name)
	require.Contains(t, d.berth(1, "rollout", "status", d.model.Name), `should match "^v", and is "wrong"`)
	require.Regexp(t, `(?s)CanaryErrorRate.*answering with 500.*CanaryLatency.*CanarySampleFailed.*CanarySampleFailed`, d.berth(0, "rollout", "history", d.model.Name))
	require.Equal(t, stable.UID, d.podOf("v1").UID)
}

// TestJudgedCanaryGoesThroughItsSteps is not parallel, since it stops the manager.
func TestJudgedCanaryGoesThroughItsSteps(t *testing.T) {
	d := newTrafficFixture(t)
	d.serve(d.model)
	order := d.outside(traffic.Order{})
	d.awaitAnswers(order, "v1")
	awaitStep := func(step int32, waitsFor string) {
		d.waitFor(d.model, "to wait for "+waitsFor, func() bool {
			all := d.model.Status.Rollouts
			return len(all) == 1 && all[0].Step == step && fmt.Sprint(all[0].WaitsFor) == "["+waitsFor+"]"
		})
	}
	d.try("v2", `{samples: [{name: greeting, path: /, expect: [{equals: v2}]}],
		steps: [{percent: 20, requests: 30}, {percent: 50, approval: true}, {percent: 80, wait: 2s}]}`, nil)
	generation := d.model.Generation
	awaitStep(1, "30 good answers from the canary")

	require.Equal(t, []string{"v1", "v2"}, d.under(order, func() {
		awaitStep(2, "kubectl berth rollout approve")
		require.NoError(t, checkManagerPermissions(t.Context()))
		d.stop(stack.BerthNamespace, "berth-"+stack.ManagerRelease)()
		require.NoError(t, env.WaitForWebhooks(t.Context()))
		require.Regexp(t, `STEP 2 OF 3 +STABLE +CANARY\n(?s:.*)Share +50% +50%`, d.berth(0, "rollout", "status", d.model.Name, "--watch=false"))
		d.berth(0, "rollout", "approve", d.model.Name)
		require.Contains(t, d.berth(0, "rollout", "status", d.model.Name), "has no canary")
	}))
	d.awaitAnswers(order, "v2")
	d.waitUntilSettled(d.model)
	require.Equal(t, generation, d.model.Generation, "nothing has edited the spec")
}
