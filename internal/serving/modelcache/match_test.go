package modelcache

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/internal/testing/property"
)

func TestMatch(t *testing.T) {
	cache := func(namespace, name, uri string, groups ...string) Cache {
		meta, spec := metav1.ObjectMeta{Namespace: namespace, Name: name}, v1alpha1.LocalModelCacheSpec{SourceModelURI: uri, NodeGroups: groups}
		if namespace == "" {
			return From(&v1alpha1.LocalModelCache{ObjectMeta: meta, Spec: spec})
		}
		return From(&v1alpha1.LocalModelNamespaceCache{ObjectMeta: meta, Spec: spec})
	}
	leaving := cache("", "leaving", "gs://b/m/v3")
	leaving.SetDeletionTimestamp(new(metav1.Now()))
	caches := []Cache{
		cache("", "all", "gs://b/m/", "cpu", "gpu"), cache("", "v1", "gs://b/m/v1", "gpu"), leaving,
		cache("mine", "own", "gs://b/m", "gpu"), cache("theirs", "private", "gs://b/private"),
	}
	for _, c := range []struct{ namespace, uri, group, want, subPath string }{
		{"x", "gs://b/m", "", "all", ""},
		{"x", " GS://b/m/v2/ \r\n", "", "all", "v2"},
		{"x", "gs://b/m/v1/a/b", "", "v1", "a/b"},
		{"x", "gs://b/m/v1", "cpu", "all", "v1"},
		{"x", "gs://b/m/v3", "", "all", "v3"},
		{"mine", "gs://b/m/v2", "", "mine/own", "v2"},
		{"mine", "gs://b/m/v1", "", "v1", ""},
		{"theirs", "gs://b/private", "", "theirs/private", ""},
		{"mine", "gs://b/private", "", "", ""},
		{"x", "gs://b/m2", "", "", ""},
		{"x", "gs://b/m", "tpu", "", ""},
		{"x", "gs://b/m/../other", "", "", ""},
		{"x", "gs://b/m/packed.tar.gz", "", "", ""},
	} {
		var got, subPath string
		if best, found := Match(caches, c.namespace, c.uri, c.group); found {
			got = best.Key()
			subPath, _ = Below(best.Spec.SourceModelURI, c.uri)
		}
		assert.Equal(t, []string{c.want, c.subPath}, []string{got, subPath}, "%+v", c)
	}
}

func TestASubPathStaysInItsCopy(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		rest := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"/", "/", ".", "..", "a", " "}), 0, 8).Draw(t, "rest"), "")
		if subPath, ok := Below("s3://b/m", "s3://b/m"+rest); ok && subPath != "" {
			require.True(t, fs.ValidPath(subPath))
			require.True(t, strings.HasPrefix(rest, "/"+subPath))
		}
	})
}

func TestCopies(t *testing.T) {
	assert.EqualValues(t, "ba7816bf8f01cfea", CopyOf("", "abc"), "KServe's key is the start of the SHA-256")
	one, two := CopyOf(strings.Repeat("n", 62)+"1", "abc"), CopyOf(strings.Repeat("n", 62)+"2", "abc")
	assert.Empty(t, validation.IsQualifiedName(one.NodeLabel()))
	assert.NotEqual(t, one.NodeLabel(), two.NodeLabel())
}

func FuzzBelow(f *testing.F) {
	f.Add("s3://b/m", "S3://b/m/v1/")
	f.Add("hf://o/n", "hf://o/n/../other")
	f.Add(" https://h/a?sig=1", "https://h/a?sig=1/x.tar.gz")
	f.Fuzz(func(t *testing.T, source, uri string) {
		subPath, below := Below(source, uri)
		if subPath != "" && (!below || !filepath.IsLocal(subPath)) {
			t.Fatalf("%q leads out of the copy", subPath)
		}
		if _, below := Below(source, source); !below {
			t.Fatal("a cache does not hold its own source")
		}
		if !CopyOf("team", source).IsValid() {
			t.Fatal("the agent would never delete this copy")
		}
	})
}
