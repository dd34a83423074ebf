package diagnosis

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/cli/report"
	"syncgate.dev/syncgate/internal/plaintext"
	"syncgate.dev/syncgate/internal/webhooks"
)

// CanaryName is that of the canary from a file.
const CanaryName = "from-file"

// catalogFor has only the Service, with only the annotations that the user asked to act on.
func (s *snapshot) catalogFor(svc *service, getsCanary bool) *webhooks.Catalog {
	asked := svc.object.DeepCopy()
	if !s.TestCalls && !s.Compare {
		asked.Annotations = nil
	}
	if getsCanary {
		metav1.SetMetaDataAnnotation(&asked.ObjectMeta, webhooks.CanaryPrefix+CanaryName, s.Canary)
	}
	return webhooks.NewCatalog(svc.registrations, []*corev1.Service{asked})
}

// serviceForCanary demands one Service, since the right answer of one product is the wrong one of the next.
func (s *snapshot) serviceForCanary(ctx context.Context) (chosen *service, _ error) {
	if s.Canary == "" {
		return nil, nil
	}
	canary, err := webhooks.ParseCanary(CanaryName, s.Canary)
	if err != nil {
		return nil, err
	}
	review, err := s.resolver.Review(ctx, canary)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, svc := range s.services {
		if svc.whyNotExamined() == "" && slices.ContainsFunc(svc.registrations, func(r webhooks.Registration) bool { return canary.IsFor(r, review) }) {
			chosen, names = svc, append(names, clean(svc.name.String()))
		}
	}
	switch errs := s.KindErrs(cluster.AdmissionKinds...); {
	case len(names) > 1:
		return nil, fmt.Errorf("it matches webhooks of the Services %s; choose one with -n, or with the canary's field webhook", plaintext.List(names, report.MostObjects))
	case len(names) == 0 && len(errs) > 0:
		return nil, errs[0]
	case len(names) == 0:
		return nil, fmt.Errorf("it matches no webhook; check its field webhook, or that the rules and selectors of one cover %s of %s", canary.Operation, review.Request.Resource)
	}
	return chosen, nil
}

// splitByPath gives each path a check of its own, so that a failed test call is laid to the right webhooks.
func splitByPath(endpoints []webhooks.Endpoint) {
	for i, endpoint := range endpoints {
		var split []webhooks.Trust
		for _, trust := range endpoint.Trusts {
			for _, r := range trust.Registrations {
				digest := trust.Digest + r.Path
				at := slices.IndexFunc(split, func(t webhooks.Trust) bool { return t.Digest == digest })
				if at < 0 {
					at, split = len(split), append(split, webhooks.Trust{BundleDigest: trust.BundleDigest + r.Path, Digest: digest})
				}
				split[at].Registrations = append(split[at].Registrations, r)
			}
		}
		endpoints[i].Trusts = split
	}
}
