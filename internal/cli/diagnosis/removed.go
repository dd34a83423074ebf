package diagnosis

import (
	"fmt"
	"strings"

	"syncgate.dev/syncgate/internal/webhooks"
)

// patchRemovesFields finds the handlers that decode an object into older types, and patch away what those lack.
func patchRemovesFields(_ *service, r *replica) (faults []fault) {
	for _, a := range r.attempts {
		for _, removal := range a.Removed {
			problem := fmt.Sprintf("The patch of webhook %s removes %s from canary %s.", removal.Registration.Admission.Name, strings.Join(removal.Fields, ", "), removal.Canary)
			faults = append(faults, fault{key: problem, problem: problem, registrations: []webhooks.Registration{*removal.Registration},
				effect: effect{outcome: "may lose those fields"},
				fix:    "If it is not meant to, the webhook does not know those fields. Upgrade it to a release that is built for this version of Kubernetes."})
		}
	}
	return faults
}
