package crds

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Revisions returns the revision of a stored CRD, which is zero for KServe's, and that of this build's.
func Revisions(stored metav1.Object) (own, shipped int, err error) {
	shipped, err = shippedRevision(stored.GetName())
	return revisionOf(stored), shipped, err
}
