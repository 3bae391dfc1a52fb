package trainedmodel

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/signaturepolicy"
)

// whyUnchecked says why a model that joined the list now could be loaded without the check that a policy requires.
// It returns "" if it could not. All pods of a service read one list, also those from before the policy.
func whyUnchecked(ctx context.Context, cache client.Reader, svc *v1beta1.InferenceService) (string, error) {
	key := client.ObjectKeyFromObject(svc)
	policies, err := signaturepolicy.Find(ctx, cache, func(client.Object) bool { return true }, key)
	if err != nil || len(policies) == 0 {
		return "", err
	}
	if ready := svc.Status.Condition(serving.Ready); ready != nil && (ready.Reason == signaturepolicy.ReasonUnchecked || ready.Reason == signaturepolicy.ReasonInvalid) {
		return ready.Message, nil // Its next pod may be from the earlier template.
	}
	pods, err := engine.Pods(ctx, cache, key)
	rules := policies.Digest()
	for _, pod := range pods {
		hasEnded := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if isPredictor(&pod) && !hasEnded && pod.Labels[signaturepolicy.Label] != rules {
			return fmt.Sprintf("%s requires a signed model, and some pods do not check the present rules; no model is added or changed until they are replaced", policies[0].Name), nil
		}
	}
	return "", err
}

func isPredictor(pod client.Object) bool {
	return pod.GetLabels()[v1beta1.ComponentLabel] == string(v1beta1.PredictorComponent)
}
