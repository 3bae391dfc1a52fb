// Package scheme lists every kind that a Berth program reads or writes as a Go type. A kind that is
// listed here need not be installed in the cluster.
package scheme

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	berthv1alpha1 "github.com/berth-serving/berth/apis/berth/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha1"
	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/internal/operator/thirdparty"
)

var groups = runtime.NewSchemeBuilder(
	admissionv1.AddToScheme,
	apiextensionsv1.AddToScheme,
	appsv1.AddToScheme,
	authenticationv1.AddToScheme,
	autoscalingv2.AddToScheme,
	batchv1.AddToScheme,
	coordinationv1.AddToScheme,
	corev1.AddToScheme,
	discoveryv1.AddToScheme,
	networkingv1.AddToScheme,
	rbacv1.AddToScheme,
	resourcev1.AddToScheme,

	gatewayv1.Install,
	thirdparty.AddToScheme,

	berthv1alpha1.AddToScheme,
	v1alpha1.AddToScheme,
	v1alpha2.AddToScheme,
	v1beta1.AddToScheme,
)

// New returns a scheme with all those kinds. The caller may add more.
func New() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(groups.AddToScheme(s))
	return s
}
