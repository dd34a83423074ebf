package install_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

// expectCoverage waits until the policy and `status` agree on the Service hooks. An empty reason means covered.
func (r release) expectCoverage(t *testing.T, namespace, reason string) {
	t.Helper()
	gates, row := "", regexp.MustCompile(`(?m)^hooks +false +`+reason+` `)
	if reason == "" {
		gates, row = automaticGate, regexp.MustCompile(`(?m)^hooks +true `)
	}
	sh := shellWithInject(t)
	poll.Eventually(t, func() error {
		if err := checkAdmittedWith(t, namespace, podWith(labels.Set{"app": "hooks"}), gates); err != nil {
			return err
		}
		status, err := sh.Try("gatecontroller", "status", "--services", "--namespace="+namespace, "--controller-namespace="+r.namespace)
		if !row.MatchString(status) {
			return errors.Join(err, fmt.Errorf("want %s in:\n%s", row, status))
		}
		return err
	})
}

func setGateAnnotation(t *testing.T, namespace, value string) {
	t.Helper()
	if err := shared.AnnotateService(t.Context(), namespace, "hooks", map[string]string{"syncgate.dev/gate": value}); err != nil {
		t.Fatal(err)
	}
}

func TestGateAllCoversTheWebhooksThatItCanVouchFor(t *testing.T) {
	t.Parallel()
	needPolicy(t)
	good, broken, ingress := shared.MustNamespace(t), shared.MustNamespace(t), shared.MustNamespace(t)
	installed := installChart(t, watching(good, broken, ingress), "gateAll=true")
	replica := webhookPod(t, ungatedPod("web"), good, serviceName(good))
	installed.expectCoverage(t, good, "NoController")
	webhookPod(t, ungatedPod("web"), broken, "elsewhere")
	front := ungatedPod("web")
	front.Labels["tier"] = "front"
	webhookPod(t, front, ingress, serviceName(ingress))
	shared.MustApply(t, ingress, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {tier: front}, ports: [{port: 80}]}}")
	running := installed.start(t)

	installed.expectCoverage(t, good, "")
	installed.expectCoverage(t, broken, "NoPassingReplica")
	installed.expectCoverage(t, ingress, "OtherTraffic")
	setGateAnnotation(t, ingress, "true")
	installed.expectCoverage(t, ingress, "")
	setGateAnnotation(t, ingress, "false")
	installed.expectCoverage(t, ingress, "OptedOut")

	// Nothing listens at the new pod's address.
	node := kubelet.Start(t.Context(), shared.Client, good)
	silent := podWith(labels.Set{"app": "hooks", "syncgate.dev/inject": "false"})
	silent.Name = "silent"
	node.MustCreate(t, silent, kubelet.Running(loopback.IP()), kubelet.Ready())
	if err := node.Remove(t.Context(), replica); err != nil {
		t.Fatal(err)
	}
	installed.expectCoverage(t, good, "NoPassingReplica")
	expectNothingForbidden(t, running)
}

func TestAnAnnotatedServiceStaysCoveredWhileItsPodsAreMadeAgain(t *testing.T) {
	t.Parallel()
	needPolicy(t)
	namespace := shared.MustNamespace(t)
	installed := installChart(t, watching(namespace))
	installed.start(t)
	old := webhookPod(t, ungatedPod("web"), namespace, serviceName(namespace))
	installed.expectCoverage(t, namespace, "NotRequested")
	setGateAnnotation(t, namespace, "true")
	installed.expectCoverage(t, namespace, "")

	node := kubelet.Start(t.Context(), shared.Client, namespace)
	if err := node.Remove(t.Context(), old); err != nil {
		t.Fatal(err)
	}
	installed.expectCoverage(t, namespace, "")
	shared.ExpectGate(t, node.MustCreate(t, podWith(old.Labels), kubelet.Running(old.Status.PodIP), kubelet.Ready()), corev1.ConditionTrue, "Ready")
}

func TestAControllerThatCannotWriteIsNotReady(t *testing.T) {
	t.Parallel()
	installed := installChart(t, watching(shared.MustNamespace(t)))
	running := installed.start(t)
	if err := shared.Client.RbacV1().RoleBindings(installed.namespace).Delete(t.Context(), installed.deployment.Name+"-own-pod", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	poll.Eventually(t, func() error {
		response, err := http.Get(running.HealthURL + "/readyz")
		if err != nil {
			return poll.Abort(err)
		}
		if response.Body.Close(); response.StatusCode != http.StatusServiceUnavailable {
			return fmt.Errorf("/readyz answers %s", response.Status)
		}
		return nil
	})
}
