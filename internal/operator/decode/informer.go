package decode

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	jsonserializer "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/berth-serving/berth/internal/operator/zeros"
)

// faultAnnotation exists only on cached copies. Its name is one that the API server refuses, so
// a user cannot set it, and a damaged copy cannot be written back by mistake.
const faultAnnotation = "berth.serving.kserve.io/decode/fault"

// Fault says why a stored object cannot be worked with, or returns nil. Either mistakes were left
// out when it was read into the cache, or its spec is too large.
func Fault(obj metav1.Object) error {
	if message, found := obj.GetAnnotations()[faultAnnotation]; found {
		return errors.New(message)
	}
	if fault := CheckSize(obj); fault != nil {
		return fault
	}
	return nil
}

// A Source returns the ListerWatcher that an informer of obj's kind should use. That is lw or a
// replacement for it.
type Source func(lw toolscache.ListerWatcher, obj runtime.Object) toolscache.ListerWatcher

// LenientSource makes the informers for one API group survive a stored object that does not
// fit its Go type, which would otherwise fail every list. Such an object arrives without its
// faulty values, and Fault describes them. These informers see all objects, whatever their
// labels, in the namespace that namespaceOf finds for the ListerWatcher that they replace.
func LenientSource(
	cfg *rest.Config, httpClient *http.Client, scheme *runtime.Scheme, group string, namespaceOf func(toolscache.ListerWatcher) string,
) (Source, error) {
	clients := map[schema.GroupVersion]rest.Interface{}
	for _, version := range scheme.VersionsForGroupKind(schema.GroupKind{Group: group, Kind: metav1.WatchEventKind}) {
		cfg := rest.CopyConfig(cfg)
		cfg.APIPath, cfg.GroupVersion, cfg.ContentType = "/apis", &version, runtime.ContentTypeJSON
		cfg.NegotiatedSerializer = lenientCodecs{serializer.NewCodecFactory(scheme).WithoutConversion(), scheme}
		client, err := rest.RESTClientForConfigAndClient(cfg, httpClient)
		if err != nil {
			return nil, err
		}
		clients[version] = client
	}
	return func(lw toolscache.ListerWatcher, obj runtime.Object) toolscache.ListerWatcher {
		if kinds, _, err := scheme.ObjectKinds(obj); err == nil && kinds[0].Group == group {
			plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
			return toolscache.NewListWatchFromClient(clients[kinds[0].GroupVersion()], plural.Resource, namespaceOf(lw), fields.Everything())
		}
		return lw
	}, nil
}

type lenientCodecs struct {
	runtime.NegotiatedSerializer
	scheme *runtime.Scheme
}

func (c lenientCodecs) DecoderToVersion(d runtime.Decoder, v runtime.GroupVersioner) runtime.Decoder {
	return lenientDecoder{c.NegotiatedSerializer.DecoderToVersion(d, v), c.scheme}
}

type lenientDecoder struct {
	runtime.Decoder
	scheme *runtime.Scheme
}

func (d lenientDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if !suspectString.Match(data) {
		// Only an item's own JSON shows its zeros.
		if obj, gvk, err := d.Decoder.Decode(data, defaults, into); (err == nil && !hasItemsWithZeros(obj)) || gvk == nil {
			zeros.Note(data, obj)
			return obj, gvk, err
		}
	}
	gvk, err := jsonserializer.DefaultMetaFactory.Interpret(data)
	if err != nil {
		return nil, nil, err
	}
	obj, err := d.scheme.New(*gvk)
	if err != nil {
		return nil, gvk, err
	}
	if meta.IsListType(obj) {
		return obj, gvk, d.decodeList(data, obj)
	}
	object, ok := obj.(metav1.Object)
	if !ok {
		return d.Decoder.Decode(data, defaults, into) // a Status, which has no quantities
	}
	if faults := Lenient(data, obj, nil); len(faults) > 0 {
		annotations := object.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[faultAnnotation] = faults.ToAggregate().Error()
		object.SetAnnotations(annotations)
	}
	return obj, gvk, nil
}

// decodeList decodes each item alone, so that each gets its own faults.
func (d lenientDecoder) decodeList(data []byte, list runtime.Object) error {
	var raw struct {
		Items []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	items := make([]runtime.Object, len(raw.Items))
	for i, item := range raw.Items {
		var err error
		if items[i], _, err = d.Decode(item, nil, nil); err != nil {
			return err
		}
	}
	Lenient(data, list, nil) // for the list's own metadata
	return meta.SetList(list, items)
}

func hasItemsWithZeros(obj runtime.Object) bool {
	if !meta.IsListType(obj) {
		return false
	}
	items, _ := meta.ExtractList(obj) // It is a list.
	return slices.ContainsFunc(items, func(item runtime.Object) bool {
		_, has := item.(zeros.Object)
		return has
	})
}
