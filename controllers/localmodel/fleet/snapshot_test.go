package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

func privateCache() *cache {
	c := &cache{Cache: modelcache.From(&v1alpha1.LocalModelNamespaceCache{
		ObjectMeta: metav1.ObjectMeta{Namespace: "owner", Name: "private"}, Spec: v1alpha1.LocalModelCacheSpec{SourceModelURI: "s3://b/m"},
	})}
	c.addVersions()
	return c
}

func TestANamespaceCacheHasNoUserElsewhere(t *testing.T) {
	c := privateCache()
	n := &node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, inUse: sets.New[modelcache.Copy]()}
	s := &snapshot{cfg: &settings.Settings{}, byKey: map[string]*cache{c.Key(): c}, nodes: []*node{n}}
	addPod := func(namespace string, use modelcache.Use) {
		pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: corev1.PodSpec{NodeName: "a"}}
		(&modelcache.Mount{Use: use, Copy: c.current.copy}).Schedule(&pod)
		s.addPods([]corev1.Pod{{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}})
	}
	addPod("other", modelcache.Use{Cache: c.Key()})
	assert.Nil(t, s.addUser("other", modelcache.Use{Cache: c.Key()}))
	assert.Empty(t, n.inUse, "another namespace's pod neither keeps the copy nor fetches it")
	addPod("owner", modelcache.Use{Cache: "private", Namespaced: true, Group: "gpu"})
	assert.Equal(t, []user{{"owner", "gpu"}}, c.current.users)
	assert.Len(t, n.inUse, 1)
}

func TestAMisspeltGroupKeepsTheCopies(t *testing.T) {
	c := privateCache()
	held := []v1alpha1.LocalModelInfo{{Namespace: "owner", ModelName: "private", SourceModelURI: "s3://b/m", NodeGroup: "gpu"}}
	n := &node{stored: &v1alpha1.LocalModelNode{Spec: v1alpha1.LocalModelNodeSpec{LocalModels: held}}}
	s := &snapshot{byKey: map[string]*cache{c.Key(): c}}
	assert.Empty(t, s.entries(n))
	c.shares = []*share{{NodeGroupShare: v1alpha1.NodeGroupShare{Name: "gpuu"}, cache: c}}
	assert.Equal(t, held, s.entries(n))
}

func TestOnlyTheAdministratorCanTakeALastCopy(t *testing.T) {
	g := &group{LocalModelNodeGroup: &v1alpha1.LocalModelNodeGroup{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}, limit: 10}
	own, other := privateCache(), privateCache()
	other.SetNamespace("other")
	other.current.copy = other.Copy("")
	for _, c := range []*cache{own, other} {
		c.Spec.ModelSize, c.shares = resource.MustParse("8"), []*share{{NodeGroupShare: v1alpha1.NodeGroupShare{Name: "gpu"}, cache: c}}
	}
	own.current.State, own.current.used = v1alpha1.VersionSuperseded, true
	other.Spec.Pinned = true
	g.divideAmong([]*cache{own, other})
	assert.Equal(t, sets.New(own.current.copy), g.pins, "a new pin must fit its share")

	g.Spec.NamespaceShares = []v1alpha1.NamespaceShare{{Namespace: "other", Size: resource.MustParse("8")}}
	g.divideAmong([]*cache{own, other})
	assert.Equal(t, sets.New(other.current.copy), g.pins)
}
