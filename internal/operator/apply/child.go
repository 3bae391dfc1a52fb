package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-serving/berth/internal/base/digest"
	"github.com/berth-serving/berth/internal/operator/failure"
	"github.com/berth-serving/berth/internal/operator/optionalkinds"
)

// Reasons of the errors that Apply returns.
const (
	// ReasonNameTaken means that someone else's object has a child's name.
	ReasonNameTaken = "NameTaken"
	// ReasonRejected means that the API server found a child invalid.
	ReasonRejected = "InvalidSpec"
)

const (
	// absentVersion is older than any object. An apply that names it can create, and never update.
	absentVersion = "1"
	// unwatchedInterval is how often a cause that no watch covers, such as a foreign object, is looked at again.
	unwatchedInterval = 15 * time.Second
)

// Apply makes sure that desired exists, owned by the pass's owner, and returns the stored object.
// It leaves other managers' fields alone, and never overwrites someone else's object. It sets
// desired's type and adds to its metadata. The result may share memory with the cache, so do not change it.
func (p *Pass) Apply(ctx context.Context, desired client.Object) (client.Object, error) {
	stored, err := p.apply(ctx, desired)
	if err != nil {
		return nil, err
	}
	p.handled.Insert(stored.GetUID())
	return stored, nil
}

// Existing reads the owner's child of the given name from the cache into obj, and reports whether
// there is one. The result shares memory with the cache.
func (p *Pass) Existing(ctx context.Context, name string, obj client.Object) (bool, error) {
	err := p.applier.cluster.GetCache().Get(ctx, client.ObjectKey{Namespace: p.owner.GetNamespace(), Name: name}, obj, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		p.missed = append(p.missed, lookup{reflect.TypeOf(obj), name})
	}
	return err == nil && p.owns(obj), client.IgnoreNotFound(err)
}

// A request is one child on its way to the API server.
type request struct {
	gvk schema.GroupVersionKind
	key client.ObjectKey
	obj client.Object
	// json is obj before anything was added to its metadata but the owner.
	json []byte
	hash string
}

func (p *Pass) apply(ctx context.Context, desired client.Object) (client.Object, error) {
	r, err := p.newRequest(desired)
	if err != nil {
		return nil, err
	}
	live, err := p.read(ctx, p.applier.cluster.GetCache(), r)
	if apierrors.IsNotFound(err) {
		// The cache sees only labelled objects, so the name may be in use all the same.
		var created client.Object
		if created, err = p.send(ctx, r, nil); !apierrors.IsConflict(err) {
			return created, err
		}
		live, err = p.read(ctx, p.applier.cluster.GetAPIReader(), r)
		if err == nil && p.owns(live) && slices.Contains(p.missed, lookup{reflect.TypeOf(desired), r.key.Name}) {
			return nil, p.addCacheLabels(ctx, r, live)
		}
	}
	if err != nil {
		return nil, err
	}
	if !p.owns(live) && !lacksOnlyOwner(live, desired) {
		return p.displace(ctx, r, live)
	}
	if p.isSettled(r, live) {
		return live, nil
	}
	if !IsWritten(live) || isOnlyCreated(live) || isOrphan(live) {
		if live, err = p.adopt(ctx, r); err != nil {
			return nil, err
		}
	}
	return p.send(ctx, r, live)
}

func (p *Pass) newRequest(desired client.Object) (request, error) {
	c := p.applier.cluster.GetClient()
	ownerKind, err := c.GroupVersionKindFor(p.owner)
	if err != nil {
		return request{}, err
	}
	desired.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(p.owner, ownerKind)})
	r := request{key: client.ObjectKeyFromObject(desired), obj: desired}
	if r.gvk, err = c.GroupVersionKindFor(desired); err != nil {
		return r, err
	}
	r.json, err = json.Marshal(desired)
	r.hash = digest.Bytes(r.json)
	return r, err
}

func (p *Pass) read(ctx context.Context, from client.Reader, r request) (client.Object, error) {
	obj, err := p.applier.newObject(r.gvk)
	if err != nil {
		return nil, err
	}
	return obj, from.Get(ctx, r.key, obj, client.UnsafeDisableDeepCopy)
}

func (p *Pass) owns(live client.Object) bool { return Owns(p.owner, live) }

// displace creates r in place of an object that is not the owner's, but only if that is garbage.
func (p *Pass) displace(ctx context.Context, r request, live client.Object) (client.Object, error) {
	deleted, err := p.deleteStale(ctx, r.gvk, live)
	if err != nil {
		return nil, err
	}
	if deleted {
		if created, err := p.send(ctx, r, nil); !apierrors.IsConflict(err) { // A finalizer may hold it.
			return created, err
		}
	}
	return nil, NameTaken(r.gvk.Kind, live)
}

// NameTaken returns the error for a stored object that has a child's name and belongs to someone else.
func NameTaken(kind string, live client.Object) error {
	holder := "was not created by Berth"
	if controller := metav1.GetControllerOfNoCopy(live); controller != nil {
		holder = fmt.Sprintf("belongs to %s %s with UID %s", controller.Kind, controller.Name, controller.UID)
	}
	return failure.Wait(unwatchedInterval, ReasonNameTaken,
		"%s %s already exists and %s; delete it, or choose another name", kind, live.GetName(), holder)
}

// isSettled reports whether applying r would change nothing. An admission policy may rewrite what
// Berth applies, so a difference that the last apply left behind is not drift.
func (p *Pass) isSettled(r request, live client.Object) bool {
	now := agreement{desired: r.hash, stored: fingerprint(live)}
	value, _ := p.applier.settled.Get(live.GetUID())
	known, _ := value.(agreement)
	if known.desired == now.desired && known.stored == now.stored {
		return true
	}
	if live.GetAnnotations()[hashAnnotation] != r.hash {
		return false
	}
	if now.drift = drift(r, live); now.drift != "" && (known.desired != now.desired || known.drift != now.drift) {
		return false
	}
	p.applier.settled.Add(live.GetUID(), now)
	return true
}

// send applies r over live, or creates it if live is nil.
func (p *Pass) send(ctx context.Context, r request, live client.Object) (client.Object, error) {
	r.record()
	r.obj.GetObjectKind().SetGroupVersionKind(r.gvk)
	r.obj.SetResourceVersion(absentVersion)
	if live != nil {
		r.obj.SetResourceVersion("")
		r.obj.SetUID(live.GetUID())
	}

	stored, err := p.patch(ctx, r.obj, p.applier.fieldManager)
	if apierrors.IsNotFound(err) {
		return nil, failure.Wait(unwatchedInterval, optionalkinds.ReasonMissing, "the cluster no longer serves %s; install its CRD again", r.gvk.GroupKind())
	}
	if apierrors.IsInvalid(err) {
		return nil, failure.Stall(ReasonRejected, "%v", err)
	} else if err != nil {
		return nil, fmt.Errorf("applying %s %s: %w", r.gvk.Kind, r.key.Name, err)
	}
	p.note(ctx, r, live, stored)
	return stored, nil
}

// note remembers that r was stored in place of live, which is nil for a new child.
func (p *Pass) note(ctx context.Context, r request, live, stored client.Object) {
	replaced := absentVersion
	if live != nil {
		replaced = live.GetResourceVersion()
	}
	log.FromContext(ctx).V(1).Info("Applied", "kind", r.gvk.Kind, "child", r.key.Name)
	p.applier.settled.Add(stored.GetUID(), agreement{r.hash, fingerprint(stored), drift(r, stored)})
	if stored.GetResourceVersion() != replaced {
		p.writes = append(p.writes, write{gvk: r.gvk, key: r.key, after: replaced, existed: live != nil})
	}
}

// patch is Client.Apply with a typed reply, which arrives as protobuf for built-in kinds.
func (p *Pass) patch(ctx context.Context, body client.Object, manager string) (client.Object, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	stored, err := p.applier.newObject(body.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	stored.SetNamespace(body.GetNamespace())
	stored.SetName(body.GetName())
	// Validation would parse the body again, for duplicate keys. An apply refuses unknown fields without it.
	return stored, p.applier.cluster.GetClient().Patch(ctx, stored, client.RawPatch(types.ApplyPatchType, data),
		client.FieldOwner(manager), client.ForceOwnership, client.FieldValidation(metav1.FieldValidationIgnore))
}

// HandOverReplicas gives spec.replicas of a workload a second owner. Without one, the API server
// resets the count to 1 as soon as an apply leaves it to an autoscaler.
func (p *Pass) HandOverReplicas(ctx context.Context, live client.Object, replicas int32) error {
	_, err := p.handOver(ctx, live, replicas)
	return err
}

func (p *Pass) handOver(ctx context.Context, live client.Object, replicas int32) (client.Object, error) {
	gvk, err := p.applier.cluster.GetClient().GroupVersionKindFor(live)
	if err != nil {
		return nil, err
	}
	body := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": int64(replicas)}}}
	body.SetGroupVersionKind(gvk)
	body.SetNamespace(live.GetNamespace())
	body.SetName(live.GetName())
	body.SetResourceVersion(live.GetResourceVersion())
	return p.patch(ctx, body, p.applier.fieldManager+"-handover")
}
