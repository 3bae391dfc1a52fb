package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-serving/berth/internal/contract/activation"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/testing/testenv"
)

// A Stored is what an earlier release left in etcd for one resource, which comes first. Its file has
// one object on each line, as the API server returned it. Never edit such a file.
type Stored struct {
	Name    string
	Objects []*unstructured.Unstructured
}

// ReadStored reads the files in a folder.
func ReadStored(t testing.TB, folder string) (all []Stored) {
	files, _ := filepath.Glob(filepath.Join(folder, "*.jsonl")) // The pattern is well formed.
	require.NotEmpty(t, files)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		s := Stored{Name: strings.TrimSuffix(filepath.Base(file), ".jsonl")}
		for line := range bytes.Lines(data) {
			obj := &unstructured.Unstructured{}
			require.NoError(t, obj.UnmarshalJSON(line))
			s.Objects = append(s.Objects, obj)
		}
		all = append(all, s)
	}
	return all
}

// UseNamespace is for New. The namespace is part of what was hashed, so it must be the same as then.
func (s Stored) UseNamespace(in *settings.Installation) { in.Namespace = s.Objects[0].GetNamespace() }

// Upgrade stores the objects while the manager is down, and then lets that take them over.
// It checks that no pod restarts and no request takes another way.
func (h *Harness) Upgrade(s Stored) {
	h.T.Helper()
	h.Stop()
	loaded := h.Load(s)
	h.StartManager()
	testenv.Eventually(h.T, func(c *assert.CollectT) {
		var records appsv1.ControllerRevisionList
		require.NoError(c, h.Admin.List(h.Ctx, &records, client.InNamespace(h.Namespace)))
		assert.NotEmpty(c, records.Items)
	})
	assert.Empty(h.T, Writes(h.During(h.Restart)))
	for _, before := range loaded {
		if before.Object["spec"] == nil {
			continue // Accounts, roles and endpoints have none.
		}
		now := before.DeepCopy()
		require.NoError(h.T, h.Admin.Get(h.Ctx, client.ObjectKeyFromObject(before), now))
		if _, has, _ := unstructured.NestedInt64(now.Object, "status", "observedGeneration"); has && now.GetKind() == "Deployment" {
			h.Report(now, fmt.Sprint("observedGeneration: ", now.GetGeneration())) // A new annotation counts as a generation.
		}
		what := before.GetKind() + " " + before.GetName()
		assert.Equal(h.T, before.GetUID(), now.GetUID(), what)
		assert.Equal(h.T, before.Object["spec"], now.Object["spec"], what)
		assert.Equal(h.T, routingOf(h.T, before), routingOf(h.T, now), what)
	}
}

// routingOf returns the part of a Service's config for the activator that decides where requests go, and when pods run.
func routingOf(t testing.TB, obj client.Object) (config activation.ServiceConfig) {
	if text := obj.GetAnnotations()[activation.ConfigAnnotation]; text != "" {
		require.NoError(t, json.Unmarshal([]byte(text), &config))
	}
	config.Canary.Trial = "" // A canary that was running is judged from now on.
	return activation.ServiceConfig{Pods: config.Pods, Canary: config.Canary, Scale: config.Scale}
}

// Load creates the stored objects in order.
func (h *Harness) Load(s Stored) (loaded []*unstructured.Unstructured) {
	uids := map[types.UID]types.UID{}
	for _, obj := range s.Objects {
		loaded = append(loaded, h.load(obj, uids))
	}
	return loaded
}

// load creates an object with its status and its fields' owners. Uids maps stored UIDs to new ones.
func (h *Harness) load(stored *unstructured.Unstructured, uids map[types.UID]types.UID) *unstructured.Unstructured {
	obj, owners := stored.DeepCopy(), stored.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = uids[owners[i].UID]
	}
	obj.SetOwnerReferences(owners)
	obj.SetUID("")
	unstructured.RemoveNestedField(obj.Object, "spec", "clusterIP")
	unstructured.RemoveNestedField(obj.Object, "spec", "clusterIPs")
	require.NoError(h.T, h.Admin.Create(h.Ctx, obj))
	uids[stored.GetUID()] = obj.GetUID()
	if status, _, _ := unstructured.NestedMap(stored.Object, "status"); len(status) > 0 {
		if _, has := status["observedGeneration"]; has {
			status["observedGeneration"] = obj.GetGeneration()
		}
		obj.Object["status"] = status
		require.NoError(h.T, h.Admin.Status().Update(h.Ctx, obj))
	}
	obj.SetManagedFields(stored.GetManagedFields())
	require.NoError(h.T, h.Admin.Update(h.Ctx, obj))
	return obj
}
