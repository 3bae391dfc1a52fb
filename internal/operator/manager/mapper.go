package manager

import (
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// A mapper remembers each mapping that it has found. A cache that is limited to namespaces asks for
// one at every read, and the search goes through all API groups.
type mapper struct {
	meta.RESTMapper
	found sync.Map
}

func newMapper(cfg *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
	inner, err := apiutil.NewDynamicRESTMapper(cfg, httpClient)
	return &mapper{RESTMapper: inner}, err
}

func (m *mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) != 1 {
		return m.RESTMapper.RESTMapping(kind, versions...)
	}
	if known, has := m.found.Load(kind.WithVersion(versions[0])); has {
		return known.(*meta.RESTMapping), nil
	}
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if err == nil {
		m.found.Store(kind.WithVersion(versions[0]), mapping)
	}
	return mapping, err
}
