package install_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	metadataRefused  = "may not change a pod's metadata"
	statusRefused    = "may change no status field"
	conditionRefused = "may change no condition but"
)

func setCondition(conditionType string) string {
	return fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":"True"}]}}`, conditionType)
}

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

// tryPatch is a dry run, so that one patch that gets through does not change what the next one sees.
func tryPatch(t *testing.T, client kubernetes.Interface, pod *corev1.Pod, patch string) (*corev1.Pod, error) {
	patchType := types.StrategicMergePatchType
	if strings.HasPrefix(patch, "[") {
		patchType = types.JSONPatchType
	}
	return client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, patchType, []byte(patch),
		metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
}

func checkRefused(t *testing.T, client kubernetes.Interface, pod *corev1.Pod, patch, want string) error {
	if _, err := tryPatch(t, client, pod, patch); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
		return fmt.Errorf("want a refusal with %q, got %w", want, cmp.Or(err, errors.New("none")))
	}
	return nil
}

func TestTheServiceAccountMayChangeOnlyItsCondition(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	pod := kubelet.GatedPod("web")
	pod.Labels["app"] = "web"
	pod.Annotations["note"] = "kept"
	pod = kubelet.Start(t.Context(), shared.Client, namespace).MustCreate(t, pod, kubelet.Running(loopback.IP()), kubelet.Ready())
	ours := clientFor(t, shippedKubeconfig)
	// The API server loads a new policy in the background.
	poll.Eventually(t, func() error { return checkRefused(t, ours, pod, setCondition("Ready"), conditionRefused) })

	for name, test := range map[string]struct{ patch, want string }{
		"add a label":             {`{"metadata":{"labels":{"new":"x"}}}`, metadataRefused},
		"change a label":          {`{"metadata":{"labels":{"app":"x"}}}`, metadataRefused},
		"remove all labels":       {`{"metadata":{"labels":null}}`, metadataRefused},
		"change an annotation":    {`{"metadata":{"annotations":{"note":"x"}}}`, metadataRefused},
		"add a finalizer":         {`{"metadata":{"finalizers":["example.com/x"]}}`, metadataRefused},
		"add a condition":         {setCondition("example.com/other"), conditionRefused},
		"remove a condition":      {`{"status":{"conditions":[{"type":"Ready","$patch":"delete"}]}}`, conditionRefused},
		"reword a condition":      {`{"status":{"conditions":[{"type":"Ready","message":"x"}]}}`, conditionRefused},
		"repeat a condition":      {`[{"op":"copy","from":"/status/conditions/0","path":"/status/conditions/-"}]`, conditionRefused},
		"remove all conditions":   {`{"status":{"conditions":null}}`, conditionRefused},
		"change the phase":        {`{"status":{"phase":"Failed"}}`, statusRefused},
		"change the address":      {`{"status":{"podIP":"127.0.0.9","podIPs":null}}`, statusRefused},
		"add a status field":      {`{"status":{"message":"x"}}`, statusRefused},
		"remove a status field":   {`{"status":{"startTime":null}}`, statusRefused},
		"change a container":      {`[{"op":"replace","path":"/status/containerStatuses/0/ready","value":false}]`, statusRefused},
		"add a label to our gate": {`{"metadata":{"labels":{"new":"x"}},` + setCondition("syncgate.dev/ready")[1:], metadataRefused},
	} {
		if err := checkRefused(t, ours, pod, test.patch, test.want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := tryPatch(t, shared.Client, pod, test.patch); err != nil {
			t.Errorf("%s, as another user: %v", name, err)
		}
	}

	// The API server drops some changes before any policy sees them.
	patched, err := tryPatch(t, ours, pod, `{"metadata":{
		"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"1"}],
		"managedFields":[{"manager":"x","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{}}}]}}`)
	if !apierrors.IsForbidden(err) && (err != nil || len(patched.OwnerReferences) > 0 || len(patched.ManagedFields) < 2) {
		t.Errorf("owners or managed fields changed: %v, error %v", patched.ObjectMeta, err)
	}

	reorder := `[{"op":"move","from":"/status/conditions/0","path":"/status/conditions/-"}]`
	if _, err := tryPatch(t, ours, pod, reorder); err != nil {
		t.Errorf("reordering conditions: %v", err)
	}
}

func TestTheControllerWorksUnderThePolicy(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	node := kubelet.Start(t.Context(), shared.Client, namespace)
	pod := node.MustCreate(t, kubelet.GatedPod("web"))
	ours := clientFor(t, shippedKubeconfig)
	poll.Eventually(t, func() error { return checkRefused(t, ours, pod, setCondition("Ready"), conditionRefused) })

	controller.MustStart(t, shippedKubeconfig, "--namespaces="+namespace)
	shared.ExpectGate(t, pod, corev1.ConditionFalse, "ContainersNotReady")
	node.MustUpdate(t, pod, kubelet.Running(loopback.IP()), kubelet.Ready())
	shared.ExpectGate(t, pod, corev1.ConditionTrue, "Ready")
	node.MustUpdate(t, pod, kubelet.Terminated())
	shared.ExpectGate(t, pod, corev1.ConditionFalse, "ContainersNotReady")
}

func TestAReplicaMayListServicesOnlyOnItsOwnPod(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	installed := installChart(t, watching(namespace))
	own, sibling := installed.readyPod(t), installed.readyPod(t)
	watched := kubelet.Start(t.Context(), shared.Client, namespace).MustCreate(t, kubelet.GatedPod("web"), kubelet.Running(loopback.IP()))
	ours := clientFor(t, kubeconfigOf(t, own))
	poll.Eventually(t, func() error { return checkRefused(t, ours, own, setCondition("example.com/other"), conditionRefused) })

	const listing = `{"metadata":{"annotations":{"covered.syncgate.dev/shop":"hooks:app=hooks"}}}`
	if _, err := tryPatch(t, ours, own, listing); err != nil {
		t.Errorf("on its own pod: %v", err)
	}
	for name, err := range map[string]error{
		"another replica's pod":       checkRefused(t, ours, sibling, listing, metadataRefused),
		"a watched pod":               checkRefused(t, ours, watched, listing, metadataRefused),
		"a token that names no pod":   checkRefused(t, clientFor(t, installed.kubeconfig), own, listing, metadataRefused),
		"another annotation":          checkRefused(t, ours, own, `{"metadata":{"annotations":{"note":"x"}}}`, metadataRefused),
		"removing an annotation":      checkRefused(t, ours, own, `{"metadata":{"annotations":{"linkerd.io/inject":null}}}`, metadataRefused),
		"a label":                     checkRefused(t, ours, own, `{"metadata":{"labels":{"covered.syncgate.dev/shop":"x"}}}`, metadataRefused),
		"a gate in its own namespace": checkRefused(t, ours, sibling, setCondition("syncgate.dev/ready"), "outside its namespaces"),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
