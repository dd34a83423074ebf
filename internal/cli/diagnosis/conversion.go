package diagnosis

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/webhooks"
)

// listTimeout outlasts the 30 s that the API server gives a conversion.
const listTimeout = 35 * time.Second

// conversionFails reads one page in each served version, since a webhook that answers may still fail on a stored object.
func conversionFails(ctx context.Context, s *snapshot, rec recorder) {
	client, err := metadata.NewForConfig(s.quietConfig())
	if rec.notChecked(err) {
		return
	}
	eachRegistrationBy(workers, func(ctx context.Context, _ *snapshot, svc *service, r webhooks.Registration) *fault {
		if r.Conversion == nil || !isCalled(r) || svc.fails(r) {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		plural, _, _ := strings.Cut(r.Name, ".")
		for _, version := range r.Conversion.Served {
			_, err := client.Resource(r.Conversion.Kind.WithVersion(version).GroupVersion().WithResource(plural)).List(ctx, metav1.ListOptions{Limit: cluster.PageSize})
			if err != nil && strings.Contains(err.Error(), "conversion webhook for") {
				f := &fault{key: r.Name, problem: fmt.Sprintf("Its stored objects cannot be read as %s: %v", version, err),
					effect:  effect{when: " when they meet such an object, as every list and watch of that version does"},
					fix:     "Mend the conversion, or correct the object in the version in which it is stored. The webhook's log should name it.",
					command: s.logs(svc)}
				// The call itself has failed.
				if strings.Contains(err.Error(), `failed: Post "`) {
					f.fix, f.command = s.mendRoute(svc, r)
				}
				return f
			} else if apierrors.IsForbidden(err) {
				return &fault{err: cluster.CannotRead("stored objects", cluster.Needs("list", "the custom resources that a webhook converts", "", err))}
			} else if err != nil {
				return &fault{err: cluster.CannotRead(r.Name+" as "+version, err)}
			}
		}
		return nil
	})(ctx, s, rec)
}
