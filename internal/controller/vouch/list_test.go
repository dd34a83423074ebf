package vouch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/webhooks"
)

// largest returns webhook Services whose names, namespaces and selectors are as long as is allowed.
func largest(count int) (names []types.NamespacedName, _ *webhooks.Catalog) {
	selector := map[string]string{}
	for _, key := range []string{"a", "b", "c"} {
		selector[strings.Repeat(key, 42)+"/"+strings.Repeat(key, 63)] = strings.Repeat(key, 63)
	}
	var registrations []webhooks.Registration
	var services []*corev1.Service
	for i := range count {
		name := fmt.Sprintf("s%062d", i)
		names = append(names, types.NamespacedName{Namespace: name, Name: name})
		registrations = append(registrations, webhooks.Registration{Service: names[i], Port: 443})
		services = append(services, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}, Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Port: 443}}},
		})
	}
	return names, webhooks.NewCatalog(registrations, services)
}

func TestPastTheLimitANewcomerWaitsForAPlace(t *testing.T) {
	names, catalog := largest(webhooks.MaxCovered + 1)
	newcomer := names[0].Name
	var refused []string
	l := list{coverage: webhooks.Coverage{All: true}, World: World{
		Catalog:   func() *webhooks.Catalog { return catalog },
		Replicas:  func(types.NamespacedName) []*corev1.Pod { return nil },
		PastLimit: func(s *webhooks.Service) { refused = append(refused, s.Name) },
	}}
	l.choose(names[1:])
	for range 2 {
		covered := l.choose(names)
		if len(covered) != webhooks.MaxCovered || covered[0].Name == newcomer || !slices.Equal(refused, []string{newcomer}) {
			t.Fatalf("%d are covered and %v refused; want only the newcomer left out, and told once", len(covered), refused)
		}
		if err := apivalidation.ValidateAnnotationsSize(webhooks.CoveredAnnotations(covered)); err != nil {
			t.Fatal(err)
		}
	}
	if covered := l.choose(names[:webhooks.MaxCovered]); covered[0].Name != newcomer {
		t.Error("the newcomer did not get the place that came free")
	}
}
