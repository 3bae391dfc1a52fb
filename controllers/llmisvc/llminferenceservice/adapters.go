package llminferenceservice

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/controllers/llmisvc/render"
	"github.com/berth-serving/berth/internal/contract/sidecarapi"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/conditions"
	"github.com/berth-serving/berth/internal/operator/poller"
	"github.com/berth-serving/berth/internal/serving/engine"
	"github.com/berth-serving/berth/internal/serving/podhealth"
	"github.com/berth-serving/berth/internal/serving/sidecarreport"
)

// How often pods are asked about their adapters: while one is on its way, while one fails, and once all are loaded.
const loadingInterval, failingInterval, loadedInterval = time.Second, 5 * time.Second, time.Minute

// applyAdapterLists tells the pods what to load. A list stays for as long as a pod or a revision names it.
func (p *pass) applyAdapterLists(ctx context.Context) error {
	var live corev1.Secret
	if _, err := p.Writer.Existing(ctx, p.resolved.AdapterListName(), &live); err != nil {
		return err
	}
	inUse := sets.New[string]()
	for _, pod := range p.runner.Pods() {
		inUse.Insert(pod.Labels[render.AdapterListLabel])
	}
	for _, r := range p.runner.Revisions() {
		inUse.Insert(r.Main().Labels[render.AdapterListLabel])
	}
	if lists := p.resolved.AdapterLists(&live, inUse); lists != nil {
		return apply.All(ctx, p.Writer, lists)
	}
	return nil
}

// keepOlderAdapterLists is for a stopped service. The spec could not give the list of a stable revision that has another model.
func (p *pass) keepOlderAdapterLists(ctx context.Context) error {
	if main, _ := p.resolved.Engines[0].Names(); !p.runner.HasMoved(main) {
		return nil
	}
	return p.applyAdapterLists(ctx)
}

// observeAdapters notes what the ready pods have said of the spec's adapters, and has them asked again.
func (p *pass) observeAdapters() {
	res := p.resolved
	watch := adapterWatch{list: res.AdapterList(), pods: map[string]string{}}
	own := engine.Selected(p.runner.Pods(), labels.SelectorFromValidatedSet(labels.Set{render.AdapterListLabel: res.AdapterListKey()}))
	for i, pod := range own {
		if len(pod.Status.PodIPs) > 0 && podhealth.Summarize(own[i:i+1]).Ready > 0 {
			watch.pods[pod.Name] = pod.Status.PodIPs[0].IP
		}
	}
	if !res.LoadsLive || len(watch.list) == 0 || (p.main != nil && p.main.Labels[render.AdapterListLabel] == "" && len(own) == 0) {
		p.adapters.Stop(p.Owner, poller.All)
		return
	}
	reports := p.adapters.Latest(p.Owner, "")
	p.adapters.Keep(p.Owner, "", "", watch)
	if stored := p.svc.Status.Condition(v1alpha2.AdaptersReady); reports == nil && stored != nil && stored.ObservedGeneration == p.svc.Generation {
		// This manager has just started, and its first answers bring another pass.
		p.adapterStates = p.svc.Status.Adapters
		p.inform(v1alpha2.AdaptersReady, conditions.FromCondition(stored, conditions.State{}))
		return
	}
	p.adapterStates = watch.states(reports)
	state := adaptersState(p.adapterStates, len(watch.pods))
	if p.inform(v1alpha2.AdaptersReady, state); !state.IsTrue() {
		p.adapters.Hurry(p.Owner, "")
	}
}

func adaptersState(all []v1alpha2.AdapterStatus, pods int) conditions.State {
	state := conditions.True("", "")
	for _, a := range all {
		switch sidecarapi.Phase(a.State) {
		case sidecarapi.Loaded:
		case sidecarapi.Loading:
			if state = conditions.Pending(a.State, fmt.Sprintf("adapter %s: %s", a.Name, a.Message)); pods == 0 {
				state.Reason = "NoPods"
			}
		default:
			return conditions.False(a.State, fmt.Sprintf("adapter %s: %s", a.Name, a.Message))
		}
	}
	return state
}

// An adapterWatch has the adapters that some pods should have, and the pods' addresses by their names.
type adapterWatch struct {
	list []sidecarapi.Model
	pods map[string]string
}

// adapterReports has what each pod said. That of a pod which did not answer is nil.
type adapterReports map[string]sidecarapi.Report

// states gives each adapter the state of the pod that is worst off.
func (w adapterWatch) states(reports adapterReports) (all []v1alpha2.AdapterStatus) {
	for _, adapter := range w.list {
		s := v1alpha2.AdapterStatus{Name: adapter.Name, State: string(sidecarapi.Loading), Message: "it is on its way; the kubelet may take a minute to pass the list on"}
		if len(w.pods) == 0 {
			s.Message = "no pod is ready; each loads it before it gets requests"
		}
		for _, pod := range slices.Sorted(maps.Keys(w.pods)) {
			report, asked := reports[pod]
			switch progress := report[adapter.Name]; {
			case asked && report == nil && s.State == string(sidecarapi.Loading):
				s.Message = fmt.Sprintf("pod %s does not say what it has loaded; its port %d must be open to llmisvc-manager", pod, sidecarapi.AdminPort)
			case progress.Digest != adapter.Spec.Digest() || progress.Phase == sidecarapi.Loading:
			case progress.Phase == sidecarapi.Loaded:
				s.LoadedPods++
			case progress.Phase == sidecarapi.DownloadFailed:
				s.State, s.Message = string(sidecarapi.DownloadFailed), conditions.Note(progress.Message)
			default:
				s.State, s.Message = string(sidecarapi.LoadFailed), conditions.Note(progress.Message)
			}
		}
		if len(w.pods) > 0 && int(s.LoadedPods) == len(w.pods) {
			s.State, s.Message = string(sidecarapi.Loaded), ""
		}
		all = append(all, s)
	}
	return all
}

type adapterTask struct{ last adapterReports }

func (t *adapterTask) Poll(ctx context.Context, w adapterWatch) (_ adapterReports, wake bool, wait time.Duration) {
	listed, reports := sets.New[string](), adapterReports{}
	for _, adapter := range w.list {
		listed.Insert(adapter.Name)
	}
	for pod, address := range w.pods {
		reports[pod], _ = sidecarreport.Ask(ctx, address, listed) // Status says which pod did not answer.
	}
	wake, t.last = !reflect.DeepEqual(t.last, reports), reports
	switch state := adaptersState(w.states(reports), len(w.pods)); {
	case state.IsTrue() || len(w.pods) == 0:
		return reports, wake, loadedInterval
	case state.Status == metav1.ConditionFalse:
		return reports, wake, failingInterval
	}
	return reports, wake, loadingInterval
}
