package llminferenceservice

import (
	"cmp"
	"context"
	"encoding/json"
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

// applyAdapterLists tells the pods what to load. A list stays for as long as a pod or a revision names it,
// also while the service is stopped, since the spec gives neither its versions nor the list of another model.
func (p *pass) applyAdapterLists(ctx context.Context) error {
	var live corev1.Secret
	if _, err := p.Writer.Existing(ctx, p.resolved.AdapterListName(), &live); err != nil {
		return err
	}
	p.adapterList = withVersions(p.resolved.AdapterList(), p.storedList(&live), p.adapters.Latest(p.Owner, p.resolved.AdapterListKey()))
	inUse := sets.New[string]()
	for _, pod := range p.runner.Pods() {
		inUse.Insert(pod.Labels[render.AdapterListLabel])
	}
	for _, r := range p.runner.Revisions() {
		inUse.Insert(r.Main().Labels[render.AdapterListLabel])
	}
	if lists := p.resolved.AdapterLists(p.adapterList, &live, inUse); lists != nil {
		return apply.All(ctx, p.Writer, lists)
	}
	return nil
}

// storedList returns the spec's list as it is stored. New signature rules start from that of earlier ones, and so keep its versions.
func (p *pass) storedList(live *corev1.Secret) []byte {
	if own, found := live.Data[p.resolved.AdapterListKey()]; found {
		return own
	}
	for _, r := range p.runner.Revisions() {
		if key := r.Main().Labels[render.AdapterListLabel]; p.resolved.IsListOfModel(key) {
			return live.Data[key]
		}
	}
	return nil
}

// withVersions holds each adapter to the version that the stored list has, or else to the first that a pod has loaded.
func withVersions(list []sidecarapi.Model, stored []byte, reports adapterReports) []sidecarapi.Model {
	var held []sidecarapi.Model
	_ = json.Unmarshal(stored, &held) // A new service has none.
	for i := range list {
		name, spec := list[i].Name, &list[i].Spec
		if j := slices.IndexFunc(held, func(m sidecarapi.Model) bool { return m.Name == name && m.Spec.Digest() == spec.Digest() }); j >= 0 {
			spec.Version = held[j].Spec.Version
		}
		for _, pod := range slices.Sorted(maps.Keys(reports)) {
			if progress := reports[pod][name]; progress.Digest == spec.Digest() {
				spec.Version = cmp.Or(spec.Version, progress.Version)
			}
		}
	}
	return list
}

// observeAdapters notes what the ready pods have said of the spec's adapters, and has them asked again.
func (p *pass) observeAdapters() {
	res := p.resolved
	watch := adapterWatch{list: p.adapterList, pods: map[string]string{}}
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
	key := res.AdapterListKey()
	p.adapters.Stop(p.Owner, func(other string) bool { return other != key })
	reports := p.adapters.Latest(p.Owner, key)
	p.adapters.Keep(p.Owner, key, "", watch)
	if stored := p.svc.Status.Condition(v1alpha2.AdaptersReady); reports == nil && stored != nil && stored.ObservedGeneration == p.svc.Generation {
		// This manager has just started, and its first answers bring another pass.
		p.adapterStates = p.svc.Status.Adapters
		p.inform(v1alpha2.AdaptersReady, conditions.FromCondition(stored, conditions.State{}))
		return
	}
	p.adapterStates = watch.states(reports)
	state := adaptersState(p.adapterStates, len(watch.pods))
	if p.inform(v1alpha2.AdaptersReady, state); !state.IsTrue() {
		p.adapters.Hurry(p.Owner, key)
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
		s := v1alpha2.AdapterStatus{Name: adapter.Name, Version: adapter.Spec.Version, State: string(sidecarapi.Loading), Message: "it is on its way; the kubelet may take a minute to pass the list on"}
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
				if progress.Version == cmp.Or(s.Version, progress.Version) {
					s.LoadedPods++
				}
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
