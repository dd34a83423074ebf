package install_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
	"syncgate.dev/syncgate/test/harness/shell"
)

// No Job runs here, so the test runs its commands under its account. The journey on the real node uninstalls with Helm.
func TestTheUninstallJobOpensTheClosedGatesOfItsNamespaces(t *testing.T) {
	t.Parallel()
	shop, lab, outside := shared.MustNamespace(t), shared.MustNamespace(t), shared.MustNamespace(t)
	installed := installChart(t, watching(shop, lab))
	create := func(namespace, name string) *corev1.Pod {
		return kubelet.Start(t.Context(), shared.Client, namespace).MustCreate(t, kubelet.GatedPod(name))
	}
	waiting, open, foreign := []*corev1.Pod{create(shop, "web"), create(lab, "web")}, create(shop, "open"), create(outside, "web")
	const opened = `{"status":{"conditions":[{"type":"syncgate.dev/ready","status":"True","reason":"Ready"}]}}`
	if _, err := shared.Client.CoreV1().Pods(shop).Patch(t.Context(), open.Name, types.StrategicMergePatchType, []byte(opened), metav1.PatchOptions{}, "status"); err != nil {
		t.Fatal(err)
	}

	shared.MustApply(t, "", shell.New(t, shared.Kubeconfig).Run("helm", "get", "hooks", installed.deployment.Name, "--namespace="+installed.namespace))
	job, err := shared.Client.BatchV1().Jobs(installed.namespace).Get(t.Context(), installed.deployment.Name+"-uninstall", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	pod := job.Spec.Template.Spec
	kubeconfig, err := shared.ServiceAccountKubeconfig(t.Context(), installed.namespace, pod.ServiceAccountName)
	if err != nil {
		t.Fatal(err)
	}
	sh := shell.New(t, kubeconfig)
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		// The authorizer may not have seen the Role yet. The kubelet would restart the container too.
		poll.Eventually(t, func() error {
			_, err := sh.Try(repo.MustBuild(t, "cmd/gatecontroller"), container.Args...)
			return err
		})
	}
	for _, pod := range waiting {
		shared.ExpectGate(t, pod, corev1.ConditionTrue, "Released")
	}
	shared.ExpectGate(t, open, corev1.ConditionTrue, "Ready")
	if gate, _ := shared.CheckGate(t.Context(), foreign, corev1.ConditionTrue, ""); gate.Type != "" {
		t.Errorf("a pod in another namespace was written: %v", gate)
	}
}
