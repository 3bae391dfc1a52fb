package status

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/apis/serving"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/cluster"
	"github.com/berth-serving/berth/cmd/kubectl-berth/internal/kinds"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/serving/modelmount"
)

const (
	// searchedLines of a log's end are read, and shownLines are kept.
	searchedLines, shownLines = 500, 10
	maxLogBytes               = 1 << 20
	maxLineLength             = 400
	shownEvents               = 3
)

// explain finds the root cause. It starts at the resource's own status, and descends into the services
// that it relies on.
func (in *Inspector) explain(ctx context.Context, n *Node) *Cause {
	c := &Cause{Object: n.String(), Reason: n.reason, Message: n.message}
	if n.reason == reasonUnobserved || n.reason == reasonDeleting {
		if down := in.managerDown(ctx, n); down != nil {
			n.Health = Failing
			return down
		}
	} else if n.Health != Stopped {
		relied := n.find(func(other *Node) bool { return other.resource != nil && other.Health != Ready })
		if relied != nil && n.reliesOnServices() {
			return in.explain(ctx, relied)
		}
		in.addEvidence(ctx, c, n)
	}
	c.advise(n)
	return c
}

// reliesOnServices reports whether n's reason comes from a condition about the InferenceServices below it.
func (n *Node) reliesOnServices() bool {
	return slices.ContainsFunc(kinds.Status(n.resource).Conditions, func(c serving.Condition) bool {
		return (c.Type == v1alpha1.ServicesReady || c.Type == v1alpha1.InferenceServiceReady) && c.Status != metav1.ConditionTrue && c.Reason == n.reason
	}) && n.find(func(other *Node) bool { return other.Kind == kinds.Service.Name && other.resource == nil }) == nil
}

// managerDown returns nil if the resource's manager runs, or the user may not see whether it does.
func (in *Inspector) managerDown(ctx context.Context, n *Node) *Cause {
	name := cluster.KindOf(n.resource).Manager
	all, err := in.cluster.Components(ctx, in.home)
	switch manager := cluster.Responsible(all, name, n.Namespace); {
	case err != nil || len(all) == 0 || (manager != nil && manager.Ready > 0):
		return nil // If no chart installed anything, the manager may have been started another way.
	case manager == nil:
		return &Cause{
			Object: n.String(), Reason: reasonNoManager, Message: "no " + name + " works on this resource",
			Advice: "Install the chart " + name + ", or add the namespace to its watchNamespaces.", Command: "kubectl berth doctor",
		}
	default:
		return &Cause{
			Object: manager.Ref, Reason: reasonNoManager, Message: name + " has no ready pod, so nothing acts on this resource",
			Advice: "See why the manager does not run.", Command: "kubectl describe " + manager.Ref + " -n " + manager.Namespace,
		}
	}
}

// addEvidence adds the log and Events of the pod that shows the cause.
func (in *Inspector) addEvidence(ctx context.Context, c *Cause, n *Node) {
	faulty := n.find(func(other *Node) bool {
		if other.pod == nil || other.Health != Failing {
			return false
		}
		// A cache names the download's own reason, and a canary its pod's in the message.
		fault := examine(other.pod).Fault
		return fault.Reason == c.Reason || strings.Contains(c.Message, fault.Message) || (fault.Container == modelmount.DownloadName && n.Health == Failing)
	})
	waiting := n.find(func(other *Node) bool { return other.pod != nil && other.Health == Progressing })
	switch {
	case faulty != nil:
		fault := examine(faulty.pod).Fault
		c.Object, c.Command = faulty.String(), describeCommand(faulty)
		if fault.Exit != nil {
			in.addLog(ctx, c, faulty, fault.Container, !hasEnded(faulty.pod, fault.Container))
		}
	case waiting != nil && (n.Health == Progressing || c.Reason == "ProgressDeadlineExceeded"):
		c.Object, c.Command, c.Events = waiting.String(), describeCommand(waiting), in.warnings(ctx, waiting.pod)
		if container := cmp.Or(downloading(waiting.pod), unready(waiting.pod)); container != "" {
			in.addLog(ctx, c, waiting, container, false)
		}
	case n.Kind == kinds.TrainedModel.Name:
		if host := n.find(func(other *Node) bool { return other.pod != nil && other.Health == Ready }); host != nil {
			c.Container = sidecarapi.Container
			c.Log = excerpt(slices.DeleteFunc(in.log(ctx, host.pod, sidecarapi.Container, false, searchedLines), func(line string) bool {
				return !strings.Contains(line, n.Name)
			}))
		}
	}
}

func describeCommand(pod *Node) string {
	return "kubectl describe pod " + pod.Name + " -n " + pod.Namespace
}

func (in *Inspector) addLog(ctx context.Context, c *Cause, pod *Node, container string, previous bool) {
	c.Container, c.Log = container, excerpt(in.log(ctx, pod.pod, container, previous, searchedLines))
	c.Command = fmt.Sprintf("kubectl logs %s -c %s -n %s", pod.Name, container, pod.Namespace)
	if previous {
		c.Command += " --previous"
	}
}

// hasEnded is false once the kubelet has begun the next try.
func hasEnded(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.Name == container && c.State.Terminated != nil
	})
}

func unready(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Running != nil && !c.Ready {
			return c.Name
		}
	}
	return ""
}

// log returns the last lines of a container's log. A report is of use without them, so errors are dropped.
func (in *Inspector) log(ctx context.Context, pod *corev1.Pod, container string, previous bool, lines int64) (all []string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // The node may be out of reach.
	defer cancel()
	opts := &corev1.PodLogOptions{Container: container, Previous: previous, TailLines: &lines, LimitBytes: new(int64(maxLogBytes))}
	text, err := in.cluster.Core.Pods(pod.Namespace).GetLogs(pod.Name, opts).Do(ctx).Raw()
	if err != nil {
		_ = in.noteIfForbidden(err, "logs")
		return nil
	}
	for line := range strings.Lines(string(text)) {
		// A progress bar redraws its line.
		line = strings.TrimRight(line, " \r\n")
		if line = line[strings.LastIndexByte(line, '\r')+1:]; line != "" {
			all = append(all, fmt.Sprintf("%.*s", maxLineLength, line))
		}
	}
	return all
}

var alarming = regexp.MustCompile(`(?i)error|exception|fatal|panic:|killed`)

// excerpt returns the last lines of a log. If they name no error, as at the end of a Go panic's stack, the
// last earlier line that does is put before them.
func excerpt(log []string) []string {
	cut := max(len(log)-shownLines, 0)
	for i, line := range slices.Backward(log) {
		if alarming.MatchString(line) {
			if i < cut {
				return slices.Concat([]string{line, "..."}, log[cut+2:])
			}
			break
		}
	}
	return log[cut:]
}

// warnings returns a pod's newest Warning Events. Only those tell of a bad volume or a failing probe.
func (in *Inspector) warnings(ctx context.Context, pod *corev1.Pod) (all []string) {
	var events corev1.EventList
	_ = in.noteIfForbidden(in.cluster.List(ctx, &events, client.InNamespace(pod.Namespace),
		client.MatchingFields{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning}), "Event")
	if slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil }) {
		// A container starts only once all volumes are mounted.
		events.Items = slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.Reason == "FailedMount" })
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, e := range events.Items[max(len(events.Items)-shownEvents, 0):] {
		all = append(all, e.Reason+": "+e.Message)
	}
	return all
}
