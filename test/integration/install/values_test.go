package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/shell"
)

// expectAccess asks the API server what the kubeconfig's user may do.
func expectAccess(t *testing.T, kubeconfig string, request authorizationv1.ResourceAttributes, want bool) {
	t.Helper()
	reviews := clientFor(t, kubeconfig).AuthorizationV1().SelfSubjectAccessReviews()
	poll.Eventually(t, func() error {
		review, err := reviews.Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &request},
		}, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != want {
			err = fmt.Errorf("%v: allowed is %t, want %t", &request, review.Status.Allowed, want)
		}
		return err
	})
}

func TestTheControllerMayReadAPIServicesAndNamespaces(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"list", "watch"} {
		expectAccess(t, shippedKubeconfig, authorizationv1.ResourceAttributes{Verb: verb, Group: "apiregistration.k8s.io", Resource: "apiservices"}, true)
	}
	expectAccess(t, shippedKubeconfig, authorizationv1.ResourceAttributes{Verb: "get", Resource: "namespaces", Name: "default"}, true)
}

func TestOnlyAllowEvictionGrantsEviction(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]struct{ evicts, calls, compares bool }{
		"replicas=2":                      {},
		"testCalls=true":                  {calls: true},
		"compare=true":                    {compares: true},
		"allowEviction=true":              {evicts: true},
		"allowEviction=true,observe=true": {},
	} {
		t.Run(values, func(t *testing.T) {
			namespace := shared.MustNamespace(t)
			installed := installChart(t, watching(namespace), values)
			args := installed.deployment.Spec.Template.Spec.Containers[0].Args
			if slices.Contains(args, "--allow-eviction") != want.evicts || slices.Contains(args, "--test-calls") != want.calls ||
				slices.Contains(args, "--compare") != want.compares {
				t.Errorf("the arguments are %v, want %+v", args, want)
			}
			// Once this passes, the authorizer has seen the Role.
			expectAccess(t, installed.kubeconfig, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: namespace}, true)
			evict := authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Subresource: "eviction", Namespace: namespace}
			expectAccess(t, installed.kubeconfig, evict, want.evicts)
			evict.Namespace = metav1.NamespaceDefault
			expectAccess(t, installed.kubeconfig, evict, false)
		})
	}
}

func TestAnImageTagMayBeDigits(t *testing.T) {
	t.Parallel()
	sh := shell.New(t, "")
	for flag, want := range map[string]string{
		"--set=image.tag=1":    "1",
		"--set=image.tag=0":    "0",
		"--set=image.tag=1.10": "1.10",
		"--set=image.tag=null": "dev",
		"--values=" + sh.Write("date.yaml", "image: {tag: 20250101}"): "20250101",
	} {
		if got := sh.Run("helm", "template", sh.InCheckout("manifests/chart"), flag); !strings.Contains(got, "/gatecontroller:"+want+`"`) {
			t.Errorf("%s: want the tag %s in:\n%s", flag, want, got)
		}
	}
}
