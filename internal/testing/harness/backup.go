package harness

import (
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file plays a backup tool such as Velero.

// A Backup has a namespace's objects by kind.
type Backup map[string][]unstructured.Unstructured

// LoseCluster backs up the objects of the given kinds, such as "apps/v1 Deployment", and deletes them
// and all pods while the manager is down. The manager that it then starts has never seen them.
func (h *Harness) LoseCluster(kinds ...string) Backup {
	h.T.Helper()
	h.Settle()
	h.Stop()
	backup := Backup{}
	for _, name := range append(kinds, "v1 Pod") {
		version, kind, _ := strings.Cut(name, " ")
		var list unstructured.UnstructuredList
		list.SetAPIVersion(version)
		list.SetKind(kind + "List")
		require.NoError(h.T, h.Admin.List(h.Ctx, &list, client.InNamespace(h.Namespace)))
		for _, obj := range list.Items {
			require.NoError(h.T, h.Admin.Delete(h.Ctx, &obj))
		}
		backup[kind] = list.Items
	}
	h.StartManager()
	return backup
}

// Restore creates the objects of some kinds without their status and with the tool's labels. It skips those that exist.
// With keepOwners, they still name the owners that they had, whose UIDs are gone.
func (h *Harness) Restore(backup Backup, keepOwners bool, kinds ...string) {
	h.T.Helper()
	for _, kind := range kinds {
		for _, saved := range backup[kind] {
			obj := saved.DeepCopy()
			for _, path := range []string{"status", "metadata.uid", "metadata.resourceVersion", "metadata.managedFields", "spec.clusterIP", "spec.clusterIPs"} {
				unstructured.RemoveNestedField(obj.Object, strings.Split(path, ".")...)
			}
			if !keepOwners {
				obj.SetOwnerReferences(nil)
			}
			obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{"velero.io/backup-name": "nightly", "velero.io/restore-name": "first"}))
			require.NoError(h.T, client.IgnoreAlreadyExists(h.Admin.Create(h.Ctx, obj, client.FieldOwner("velero-server"))))
		}
	}
}
