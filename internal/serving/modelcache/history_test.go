package modelcache

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-serving/berth/apis/serving/v1alpha1"
)

func TestWhereAHistoryComesFrom(t *testing.T) {
	type versions = []v1alpha1.CacheVersion
	const uri = "s3://b/m"
	refreshed := versions{{Name: "0123abcd", State: v1alpha1.VersionCurrent, Revision: "r2"}, {State: v1alpha1.VersionSuperseded, Revision: "r1"}}
	first := versions{{State: v1alpha1.VersionCurrent}}
	backup := func(uri string, all versions) string {
		return History{Source: sourceDigest(uri), Versions: all}.String()
	}
	for name, c := range map[string]struct {
		refresh, annotation string
		status              v1alpha1.LocalModelCacheStatus
		want                versions
	}{
		"a new cache":                {want: first},
		"status":                     {status: v1alpha1.LocalModelCacheStatus{Versions: refreshed}, annotation: backup(uri, first), want: refreshed},
		"a status without versions":  {refresh: "x", status: v1alpha1.LocalModelCacheStatus{Revision: "r1"}, want: versions{{State: v1alpha1.VersionCurrent, Revision: "r1"}}},
		"a backup":                   {annotation: backup(uri, refreshed), want: refreshed},
		"a refreshed cache from Git": {refresh: "x", want: versions{{Name: NextVersion("", "x"), State: v1alpha1.VersionCurrent}}},
		"another source's backup":    {annotation: backup("s3://b/other", refreshed), want: first},
		"no current version":         {annotation: backup(uri, refreshed[1:]), want: first},
		"a name twice":               {annotation: backup(uri, append(first, refreshed[1])), want: first},
		"a name that is a path":      {annotation: backup(uri, versions{{Name: "../x", State: v1alpha1.VersionCurrent}}), want: first},
		"an unknown state":           {annotation: backup(uri, append(first, v1alpha1.CacheVersion{Name: "0123abcd"})), want: first},
		"no JSON":                    {annotation: "{", want: first},
	} {
		cache := &v1alpha1.LocalModelCache{Spec: v1alpha1.LocalModelCacheSpec{SourceModelURI: uri, Refresh: c.refresh}, Status: c.status}
		cache.Annotations = map[string]string{HistoryAnnotation: c.annotation}
		assert.Equal(t, c.want, From(cache).History().Versions, name)
	}
}
