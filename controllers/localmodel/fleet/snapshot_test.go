package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/serving/modelcache"
)

func privateCache() *cache {
	return &cache{Cache: modelcache.Cache{
		Object: &v1alpha1.LocalModelNamespaceCache{ObjectMeta: metav1.ObjectMeta{Namespace: "owner", Name: "private"}},
		Spec:   &v1alpha1.LocalModelCacheSpec{SourceModelURI: "s3://b/m"},
	}}
}

func TestANamespaceCacheHasNoUserElsewhere(t *testing.T) {
	c := privateCache()
	c.addUser(user{"other", "gpu"})
	c.addUser(user{"owner", "gpu"})
	assert.Equal(t, []user{{"owner", "gpu"}}, c.users)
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
