package library

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
)

func TestAgentAnswersOnlyOnceItsFactoryHasSynced(t *testing.T) {
	// Not parallel, since it would wait for a CRD that another test deletes before the informer may list it.
	namespace, metrics := shared.MustNamespace(t), newAddress(t).String()
	// With no right, discovery works and the informers wait.
	kubeconfig, err := shared.WriteKubeconfig(account(t, namespace, ""))
	check(t, err)
	agent, _ := startManager(t, repo.MustBuild(t, agentExample), kubeconfig, "--metrics-bind-address="+metrics, "--discovery-delay=1s")
	registerWebhook(t, namespace, "https://"+agent.webhookAddress.String()+"/validate")
	poll.Eventually(t, func() error { return mentions(dryRun(t, namespace, metav1.ObjectMeta{}), "this replica is not ready") })
	poll.Eventually(t, hasSeries(metrics, "syncgate_replica_ready 0", `syncgate_replica_informer_state{informer="namespaces",optional="false",state="Syncing"} 1`))
	if hasSeries(metrics, `syncgate_replica_handoffs_total{reason="not_ready"} 0`)() == nil {
		t.Error("the hand-offs were not counted")
	}

	account(t, namespace, `{apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}`)
	poll.Eventually(t, agent.isReady)
	check(t, load.CheckAnswers(t.Context(), shared.Client, namespace))
	agent.staysReadyUntil(t, "namespaces", informers.InformerStatus{State: informers.Synced})
	poll.Eventually(t, hasSeries(metrics, "syncgate_replica_ready 1", `syncgate_replica_handoffs_total{reason="not_ready"}`, "syncgate_replica_handoffs_returned_total"))

	check(t, agent.Stop())
	for _, phrase := range []string{`"Not ready"`, "informers not synced", `"Ready"`, `"Draining"`, `"Drained"`} {
		if !strings.Contains(agent.Output(), phrase) {
			t.Errorf("the log lacks %s:\n%s", phrase, agent.Tail())
		}
	}
}
