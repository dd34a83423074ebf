package library

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/process"
	"syncgate.dev/syncgate/test/harness/repo"
)

var authority = pki.NewCA()

// certDir holds ca.crt, and tls.crt and tls.key for the address.
func certDir(t *testing.T, address netip.AddrPort) string {
	dir := t.TempDir()
	check(t, authority.Issue(address.Addr().String()).WriteTo(dir))
	check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authority.CertPEM, 0o600))
	return dir
}

type example struct {
	*process.Process
	webhookAddress, statusAddress netip.AddrPort
}

func startDiscoveryWebhook(t *testing.T, kubeconfig string, flags ...string) example {
	e := example{webhookAddress: newAddress(t), statusAddress: newAddress(t)}
	dir := certDir(t, e.webhookAddress)
	e.Process = process.MustStart(t, exec.Command(repo.MustBuild(t, discoveryExample), append([]string{
		"--kubeconfig=" + kubeconfig, "--drain=0",
		"--webhook-bind-address=" + e.webhookAddress.String(), "--status-bind-address=" + e.statusAddress.String(),
		"--tls-cert-file=" + dir + "/tls.crt", "--tls-key-file=" + dir + "/tls.key", "--ca-file=" + dir + "/ca.crt",
		"--url=https://" + e.webhookAddress.String() + "/validate",
	}, flags...)...))
	return e
}

// startManager starts a program with the flags of the two examples that have a manager.
func startManager(t *testing.T, binary, kubeconfig string, flags ...string) (e example, readyz string) {
	e, health := example{webhookAddress: newAddress(t), statusAddress: newAddress(t)}, newAddress(t).String()
	e.Process = process.MustStart(t, exec.Command(binary, append([]string{
		"--kubeconfig=" + kubeconfig,
		"--webhook-host=" + e.webhookAddress.Addr().String(), fmt.Sprint("--webhook-port=", e.webhookAddress.Port()),
		"--webhook-cert-path=" + certDir(t, e.webhookAddress),
		"--status-bind-address=" + e.statusAddress.String(), "--health-probe-bind-address=" + health,
	}, flags...)...))
	return e, "http://" + health + "/readyz"
}

func (e example) status() (status informers.Status, err error) {
	response, err := http.Get("http://" + e.statusAddress.String() + "/sync-status")
	if err != nil {
		return status, errors.Join(err, e.Alive())
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

func (e example) isReady() error {
	status, err := e.status()
	if err == nil && !status.Ready {
		err = fmt.Errorf("not ready: %+v", status)
	}
	return err
}

// staysReadyUntil waits until the informer is as wanted; the zero value stands for none.
func (e example) staysReadyUntil(t *testing.T, name string, want informers.InformerStatus) {
	t.Helper()
	poll.Eventually(t, func() error {
		status, err := e.status()
		if err != nil || !status.Ready {
			return poll.Abort(errors.Join(err, fmt.Errorf("the replica closed: %+v", status)))
		}
		var got informers.InformerStatus
		if i := slices.IndexFunc(status.Informers, func(i informers.InformerStatus) bool { return i.Name == name }); i >= 0 {
			got = status.Informers[i]
		}
		if got.State != want.State || got.Optional != want.Optional || !strings.Contains(got.Message, want.Message) {
			return fmt.Errorf("%s is %+v, want %+v", name, got, want)
		}
		return nil
	})
}

// mentions checks that there is an error and that it holds the phrase.
func mentions(err error, phrase string) error {
	if err == nil || !strings.Contains(err.Error(), phrase) {
		return errors.Join(fmt.Errorf("want an error with %q", phrase), err)
	}
	return nil
}

func dryRun(t *testing.T, namespace string, meta metav1.ObjectMeta) error {
	meta.Name = "trial"
	_, err := shared.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func applyCRD(t *testing.T, kind, group string) (name string) {
	plural := strings.ToLower(kind) + "s"
	shared.MustApply(t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, plural, group, kind))
	return plural + "." + group
}

func TestDiscoveryWebhookFollowsCRDsAndNoneClosesIt(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	shared.MustApply(t, "", fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %[1]s, labels: {example.syncgate.dev/checked-by: %[1]s}}", namespace))
	allowed, denied := "allowed."+namespace+".example.com", "denied."+namespace+".example.com"
	groups, err := shared.Client.Discovery().ServerGroups()
	check(t, err)
	readable := allowed
	for _, group := range groups.Groups {
		readable += fmt.Sprintf(", %q", group.Name)
	}
	kubeconfig, err := shared.WriteKubeconfig(account(t, namespace, `{apiGroups: [`+readable+`], resources: ["*"], verbs: [get, list, watch]},
  {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [create]}`))
	check(t, err)
	refer := func(reference string) error {
		return dryRun(t, namespace, metav1.ObjectMeta{Annotations: map[string]string{"example.syncgate.dev/refers-to": reference}})
	}

	first := startDiscoveryWebhook(t, kubeconfig, "--name="+namespace)
	pod := runningPod(t, namespace, "first", first.statusAddress)
	opened := shared.ExpectGate(t, pod, corev1.ConditionTrue, "Ready")
	poll.Eventually(t, func() error { return mentions(refer("Namespace/missing"), `Namespace "missing" was not found`) })
	check(t, refer("Namespace/default"))
	check(t, refer("ServiceAccount/workload"))
	check(t, mentions(refer("Widget."+allowed+"/one"), "is not known"))
	check(t, mentions(refer("nonsense"), "want Kind/name"))

	widgets, gadgets := applyCRD(t, "Widget", allowed), applyCRD(t, "Gadget", denied)
	notListable := informers.InformerStatus{State: informers.Syncing, Optional: true, Message: "list is forbidden"}
	first.staysReadyUntil(t, widgets, informers.InformerStatus{State: informers.Synced})
	first.staysReadyUntil(t, gadgets, notListable)
	shared.MustApply(t, namespace, "apiVersion: "+allowed+"/v1\nkind: Widget\nmetadata: {name: one}")
	poll.Eventually(t, func() error { return refer("Widget." + allowed + "/one") })
	check(t, mentions(refer("Gadget."+denied+"/one"), "cannot look up"))

	// A replica that starts with the CRD already there must not wait for it either.
	second := startDiscoveryWebhook(t, kubeconfig, "--register=false")
	poll.Eventually(t, second.isReady)
	second.staysReadyUntil(t, gadgets, notListable)

	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	for _, name := range []string{widgets, gadgets} {
		check(t, shared.Dynamic.Resource(crds).Delete(t.Context(), name, metav1.DeleteOptions{}))
		first.staysReadyUntil(t, name, informers.InformerStatus{})
	}
	check(t, mentions(refer("Widget."+allowed+"/one"), "is not known"))
	if gate := shared.ExpectGate(t, pod, corev1.ConditionTrue, "Ready"); !gate.LastTransitionTime.Equal(&opened.LastTransitionTime) {
		t.Errorf("the gate was closed in between: %+v", gate)
	}
	check(t, first.Stop())
}

func TestManagerIsReadyAsFollowerAndGuardsAndDrains(t *testing.T) {
	t.Parallel()
	const namespace, path = "owners-system", "/validate--v1-configmap"
	apply := func(file string, keep func(kind string) bool) {
		manifest, err := repo.ReadFile("examples/controller-runtime/config/" + file)
		check(t, err)
		objects, err := cluster.Decode(manifest)
		check(t, err)
		for _, object := range objects {
			if keep(object.GetKind()) {
				check(t, shared.ApplyObjects(t.Context(), "", object))
			}
		}
	}
	all := func(string) bool { return true }
	apply("manager/manager.yaml", all)
	apply("webhook/manifests.yaml", func(kind string) bool { return kind == "Service" })
	apply("rbac/role.yaml", func(kind string) bool { return kind != "ClusterRoleBinding" })
	kubeconfig, err := shared.ServiceAccountKubeconfig(t.Context(), namespace, "manager")
	check(t, err)
	start := func() (e example, readyz string) {
		return startManager(t, repo.MustBuild(t, managerExample), kubeconfig, "--leader-elect", "--leader-elect-namespace="+namespace, "--drain=3s")
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}}
	defer transport.CloseIdleConnections()
	answers := func(url string, code int, closes bool) func() error {
		return func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
			check(t, err)
			response, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != code || response.Close != closes {
				return fmt.Errorf("%s answered %s with close=%t", url, response.Status, response.Close)
			}
			return nil
		}
	}

	leader, readyz := start()
	poll.Eventually(t, answers("https://"+leader.webhookAddress.String()+path, http.StatusTemporaryRedirect, true))
	poll.Eventually(t, answers(readyz, http.StatusInternalServerError, false))
	apply("rbac/role.yaml", all)
	poll.Eventually(t, answers(readyz, http.StatusOK, false))
	shared.MustApply(t, namespace, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: orphan, labels: {example.syncgate.dev/owner: gone}}")
	poll.Eventually(t, func() error {
		orphan, err := shared.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "orphan", metav1.GetOptions{})
		if err == nil && orphan.Labels["example.syncgate.dev/orphaned"] != "true" {
			err = errors.New("the leader's controller has not run")
		}
		return err
	})

	follower, _ := start()
	poll.Eventually(t, follower.isReady)
	follower.staysReadyUntil(t, "serviceaccounts", informers.InformerStatus{State: informers.Synced})
	url := "https://" + follower.webhookAddress.String() + path
	registerWebhook(t, namespace, url)
	ownedBy := func(name string) error {
		return dryRun(t, namespace, metav1.ObjectMeta{Labels: map[string]string{"example.syncgate.dev/owner": name}})
	}
	poll.Eventually(t, func() error { return mentions(ownedBy("gone"), `"gone" does not exist`) })
	check(t, ownedBy("manager"))

	check(t, answers(url, http.StatusOK, false)())
	check(t, follower.Signal(syscall.SIGTERM))
	poll.Eventually(t, answers(url, http.StatusOK, true))
	check(t, follower.Wait(t.Context()))
}
