package diagnosis

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

// The functions in this file choose a fix by how the other replicas and registrations fare.

// alike sorts the replicas in service by how they did in the same check.
func (svc *service) alike(a attempt) (passing, failing []*replica) {
	for _, r := range svc.replicas {
		for _, other := range r.attempts {
			switch {
			case !r.inService || other.err != nil || !slices.Equal(other.Claims, a.Claims):
			case other.Reason == "":
				passing = append(passing, r)
			case other.Reason == a.Reason:
				failing = append(failing, r)
			}
		}
	}
	return passing, failing
}

func (svc *service) mostPass(a attempt) bool {
	passing, failing := svc.alike(a)
	return len(passing) > len(failing)
}

// passesElsewhere reports whether a pod of the same template passes, so that a replacement should too.
func (svc *service) passesElsewhere(r *replica, a attempt) bool {
	passing, _ := svc.alike(a)
	return slices.ContainsFunc(passing, func(other *replica) bool { return workloadOf(other.pod) == workloadOf(r.pod) })
}

func (s *snapshot) mendCertificate(svc *service, r *replica, a attempt) (fix, command string) {
	if svc.passesElsewhere(r, a) {
		return "Its siblings serve a certificate that verifies, and this pod has not loaded it. Replace the pod:", s.deletePod(r.pod)
	}
	passing, _ := svc.alike(a)
	i := slices.IndexFunc(r.attempts, func(other attempt) bool {
		return other.Address == a.Address && other.Reason == "" && other.CA != probe.Certificate{}
	})
	if i < 0 || len(passing) > 0 || a.Reason == gatedpod.CertificateNameMismatch || slices.ContainsFunc(a.Registrations, func(r webhooks.Registration) bool { return r.Admission == nil }) {
		return a.Reason.Remedy(s.Commands, r.pod.Namespace, r.pod.Name), ""
	}
	good := r.attempts[i].Registrations[0]
	var commands []string
	for _, wrong := range a.Registrations {
		commands = append(commands, s.patchWebhook(wrong, fmt.Sprintf("clientConfig: {caBundle: %q}", base64.StdEncoding.EncodeToString(good.CABundle))))
	}
	return "Another registration's caBundle accepts the certificate. Copy it, and mend whatever should keep this one current:", strings.Join(commands, "\n")
}

// blameCanary lays a canary's failure to the pod only if most replicas pass. A stale cache does not change its
// answer, so where most fail, it is the policy that has changed.
func (s *snapshot) blameCanary(f *fault, svc *service, r *replica, a attempt) {
	where := "the annotation " + webhooks.CanaryPrefix + a.Canary + " of the Service"
	if a.Canary == CanaryName {
		where = "the canary's file"
	}
	switch passing, failing := svc.alike(a); {
	case a.Reason == gatedpod.InvalidConfig:
		f.fix, f.harmless = "Correct "+where+".", true
	case !r.inService:
		f.fix, f.command = "If the pod has just started, wait for its policies to load. Its log should say:", s.Commands.Kubectl+" logs -n "+r.pod.Namespace+" "+r.pod.Name+" --all-containers"
		return
	case len(passing) == 0:
		f.fix, f.when = "No replica passes, so it is the canary or the policy that is wrong. Restore the policy, or correct "+where+".", ""
	case len(failing) > len(passing):
		f.fix = fmt.Sprintf("Most replicas answer so. If the policy was meant to change, correct %s; pod %s, which passes, is then the stale one.", where, passing[0].pod.Name)
	default:
		f.fix, f.command = "The other replicas pass, so this one is stale. Replace it:", s.deletePod(r.pod)
		return
	}
	f.objects, f.key = []string{svc.String()}, a.Canary
}
