package llminferenceservice

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	inferencev1 "sigs.k8s.io/gateway-api-inference-extension/api/v1"

	"github.com/berth-serving/berth/apis/serving/v1alpha2"
	"github.com/berth-serving/berth/apis/serving/v1beta1"
	"github.com/berth-serving/berth/controllers/llmisvc/compose"
	"github.com/berth-serving/berth/controllers/llmisvc/rules"
	"github.com/berth-serving/berth/controllers/llmisvc/servingcert"
	"github.com/berth-serving/berth/internal/operator/apply"
	"github.com/berth-serving/berth/internal/operator/settings"
	"github.com/berth-serving/berth/internal/serving/engine"
)

// In a service's status: whether its pods speak TLS, and the release annotation's value when that was decided.
const (
	tlsRecord     = "berth.serving.kserve.io/tls"
	releaseRecord = v1beta1.ReleaseAnnotation
)

// A tlsChoice is one service's answer to the cluster's TLS setting.
type tlsChoice struct {
	on, waiting bool
	// released is true if all of the service's pods may restart now.
	released bool
	record   map[string]string
}

// chooseTLS follows a change of the setting only when the owner releases it. The pods of a service
// must all agree, so this cannot be left to each workload's own revision.
func chooseTLS(svc *v1alpha2.LLMInferenceService, cfg *settings.Settings, stopped bool) tlsChoice {
	wanted, release, stored := bool(cfg.Ingress.LLMTLS), svc.Annotations[v1beta1.ReleaseAnnotation], svc.Status.Annotations
	on, err := strconv.ParseBool(stored[tlsRecord])
	released := (err == nil && release != stored[releaseRecord]) || bool(cfg.Rollout.Automatic)
	if err != nil || stopped || released {
		on = wanted
	}
	return tlsChoice{on: on, waiting: on != wanted, released: released, record: map[string]string{tlsRecord: strconv.FormatBool(on), releaseRecord: release}}
}

func (p *pass) applyCertificate(ctx context.Context) error {
	var live, liveAuthority corev1.Secret
	if _, err := p.Writer.Existing(ctx, p.resolved.CertificateName(), &live); err != nil {
		return err
	}
	if _, err := p.Writer.Existing(ctx, p.resolved.AuthorityName(), &liveAuthority); err != nil {
		return err
	}
	hosts, err := p.certifiedHosts(ctx)
	if err != nil {
		return err
	}
	certificate, authority, err := servingcert.Ensure(p.resolved.Certificate(&live), p.resolved.Authority(&liveAuthority), hosts, p.tls.released, p.Now)
	if err != nil {
		return err
	}
	p.RecheckAt(certificate.RenewAt)
	p.resolved.AuthorityPEM = string(certificate.Data[servingcert.AuthorityKey])
	p.exposedAuthority = p.resolved.TLS && authority.Exposed
	if p.resolved.TLS && !authority.Exposed {
		p.resolved.TrustPrivateAuthority()
	}
	// The authority is stored first, so that no certificate is ever without the key that signed it.
	if len(authority.Data) > 0 {
		if err := apply.All(ctx, p.Writer, p.resolved.AuthoritySecret(authority)); err != nil {
			return err
		}
	}
	return apply.All(ctx, p.Writer, p.resolved.CertificateSecret(certificate))
}

// certifiedHosts has addresses only while TLS is on, since pods then call each other by them.
func (p *pass) certifiedHosts(ctx context.Context) ([]string, error) {
	hosts := append([]string{"localhost", "127.0.0.1"}, p.resolved.Hosts(p.resolved.ServiceName())...)
	if p.resolved.Scheduler != nil {
		hosts = append(hosts, p.resolved.Hosts(p.resolved.PickerName())...)
		if main, _ := p.resolved.Engines[0].Names(); rules.WantsCanary(p.resolved.Spec) || p.runner.HasMoved(main) {
			hosts = append(hosts, p.resolved.Hosts(p.resolved.In(1).PickerName())...)
		}
	} else if pool := (&inferencev1.InferencePool{}); compose.PoolRef(p.resolved.Spec) != "" && p.referencedPool(ctx, pool) == nil && pool.Spec.EndpointPickerRef != nil { // routing reports a failure
		hosts = append(hosts, p.resolved.Hosts(string(pool.Spec.EndpointPickerRef.Name))...)
	}
	if !p.resolved.TLS {
		return hosts, nil
	}
	var service corev1.Service
	_, err := p.Writer.Existing(ctx, p.resolved.ServiceName(), &service)
	addresses := slices.Clone(service.Spec.ClusterIPs)
	for _, w := range p.resolved.Engines {
		for _, pod := range engine.Selected(p.runner.Pods(), w.Selector()) {
			for _, address := range pod.Status.PodIPs {
				addresses = append(addresses, address.IP)
			}
		}
	}
	return append(hosts, addresses...), err
}
