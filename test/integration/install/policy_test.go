package install_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/poll"
)

func needPolicy(t *testing.T) {
	if !shared.HasMutatingAdmissionPolicy() {
		t.Skip("this Kubernetes has no MutatingAdmissionPolicy")
	}
}

func podWith(set labels.Set) *corev1.Pod {
	pod := ungatedPod("web")
	pod.Labels = set
	return pod
}

func listing(namespace, services string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations["covered.syncgate.dev/"+namespace] = services }
}

func TestThePolicyGatesThePodsThatAListedSelectorMatches(t *testing.T) {
	t.Parallel()
	needPolicy(t)
	shop, lab := shared.MustNamespace(t), shared.MustNamespace(t)
	installed := installChart(t, watching(shop, lab))
	for range 2 {
		installed.readyPod(t, listing(shop, "a:example.com/app=a b:app=b,tier= c:app=c.d"))
	}
	poll.Eventually(t, func() error {
		return checkAdmittedWith(t, shop, podWith(labels.Set{"example.com/app": "a"}), automaticGate)
	})

	annotated, inTemplate := podWith(labels.Set{"app": "c.d"}), podWith(labels.Set{"app": "c.d"})
	annotated.Annotations["note"] = "kept"
	inTemplate.Spec.ReadinessGates = kubelet.GatedPod("").Spec.ReadinessGates
	for name, err := range map[string]error{
		"every pair, and more":   checkAdmittedWith(t, shop, podWith(labels.Set{"app": "b", "tier": "", "more": "x"}), automaticGate),
		"other annotations":      checkAdmittedWith(t, shop, annotated, automaticGate),
		"one pair of two":        checkAdmittedWith(t, shop, podWith(labels.Set{"app": "b"}), ""),
		"part of a key":          checkAdmittedWith(t, shop, podWith(labels.Set{"app": "a"}), ""),
		"part of a value":        checkAdmittedWith(t, shop, podWith(labels.Set{"app": "c"}), ""),
		"a dot is no wildcard":   checkAdmittedWith(t, shop, podWith(labels.Set{"app": "c-d"}), ""),
		"no labels":              checkAdmittedWith(t, shop, podWith(nil), ""),
		"another namespace":      checkAdmittedWith(t, lab, podWith(labels.Set{"app": "c.d"}), ""),
		"the pod opts out":       checkAdmittedWith(t, shop, podWith(labels.Set{"app": "c.d", "syncgate.dev/inject": "false"}), ""),
		"the label stays strict": checkAdmittedWith(t, shop, podWith(labels.Set{"app": "c.d", "syncgate.dev/inject": "true"}), "syncgate.dev/ready"),
		"so does a written gate": checkAdmittedWith(t, shop, inTemplate, "syncgate.dev/ready"),
	} {
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestThePolicyAddsNoGateUnlessAControllerIsReady(t *testing.T) {
	t.Parallel()
	needPolicy(t)
	namespace := shared.MustNamespace(t)
	installed := installChart(t, watching(namespace))
	lists := listing(namespace, "hooks:app=hooks")
	expect := func(labelled, covered string) {
		t.Helper()
		poll.Eventually(t, func() error { return checkAdmittedWith(t, namespace, labelledPod(), labelled) })
		poll.Eventually(t, func() error { return checkAdmittedWith(t, namespace, podWith(labels.Set{"app": "hooks"}), covered) })
	}
	// Neither of these counts at any time: a tenant's copy, and one that runs under another account.
	installed.readyPod(t, lists, func(pod *corev1.Pod) { pod.Namespace, pod.Spec.PriorityClassName = namespace, "" })
	installed.readyPod(t, lists, func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "default" })
	pod := installed.readyPod(t, lists)
	expect("syncgate.dev/ready", automaticGate)

	node := kubelet.Start(t.Context(), shared.Client, installed.namespace)
	node.MustUpdate(t, pod, kubelet.NotReady())
	expect("", "")
	node.MustUpdate(t, pod, kubelet.Ready())
	expect("syncgate.dev/ready", automaticGate)
	if err := shared.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	expect("", "")
}
