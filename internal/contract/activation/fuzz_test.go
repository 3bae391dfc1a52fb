package activation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FuzzAnnotations reads the same text as each of the annotations that a tenant can write.
func FuzzAnnotations(f *testing.F) {
	for _, seed := range []string{" 90 ", "1h30m", "-1", "99999999999999999999", `{"installation": "a", "pods": "p", "targetPorts": {"80": "http"}, "wakeTimeout": "1s"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, ok := ParseTimeout(text); ok {
			assert.True(t, time.Second <= d && d <= 720*time.Hour, d)
			again, _ := ParseTimeout(d.String())
			assert.Equal(t, d, again)
		}
		s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{Label: RoleFront}, Annotations: map[string]string{ConfigAnnotation: text}}}
		s.Spec.Ports = []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}
		if terms, offered := ConfigOf(s, "a"); offered {
			assert.Equal(t, "a", terms.Installation)
			assert.Equal(t, terms.TargetPorts[80], PodPorts(s)[0].TargetPort)
		}
		assert.Zero(t, s.Spec.Ports[0].TargetPort, "the Service may be the cache's")
	})
}
