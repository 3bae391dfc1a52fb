package catalog

import (
	"math"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-serving/berth/internal/contract/offer"
)

// StripPod keeps of a pod only what the catalog reads, since the gateway holds every pod of the cluster.
func StripPod(obj any) (any, error) {
	pod, isPod := obj.(*corev1.Pod)
	if !isPod {
		return obj, nil
	}
	kept := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels, DeletionTimestamp: pod.DeletionTimestamp,
	}}
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed { // Another pod may have its address by then.
		kept.Status.PodIP = pod.Status.PodIP
	}
	if isReady(pod) {
		kept.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	var ports []corev1.ContainerPort
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		ports = append(ports, c.Ports...)
	}
	if len(ports) > 0 {
		kept.Spec.Containers = []corev1.Container{{Ports: ports}}
	}
	return kept, nil
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// addressOf returns one that is not valid if the pod lacks an address or the port.
func addressOf(pod *corev1.Pod, port intstr.IntOrString) netip.AddrPort {
	number := port.IntVal
	for _, c := range pod.Spec.Containers {
		if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.StrVal }); i >= 0 && port.Type == intstr.String {
			number = c.Ports[i].ContainerPort
		}
	}
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || number <= 0 || number > math.MaxUint16 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip, uint16(number))
}

// A podIndex lists the ready pods by each of their labels, so that a selector need not look at all.
type podIndex map[[2]string][]*corev1.Pod

func indexReady(pods []*corev1.Pod) podIndex {
	index := podIndex{}
	for _, pod := range pods {
		for key, value := range pod.Labels {
			if label := [2]string{key, value}; isReady(pod) {
				index[label] = append(index[label], pod)
			}
		}
	}
	return index
}

func (index podIndex) find(wanted offer.Pods) (found []netip.AddrPort) {
	var candidates [][]*corev1.Pod
	for key, value := range wanted.Selector {
		candidates = append(candidates, index[[2]string{key, value}])
	}
	if len(candidates) == 0 {
		return nil
	}
	selector := labels.SelectorFromValidatedSet(wanted.Selector)
	for _, pod := range slices.MinFunc(candidates, func(a, b []*corev1.Pod) int { return len(a) - len(b) }) {
		if address := addressOf(pod, wanted.Port); address.IsValid() && selector.Matches(labels.Set(pod.Labels)) {
			found = append(found, address)
		}
	}
	slices.SortFunc(found, netip.AddrPort.Compare)
	return found
}
