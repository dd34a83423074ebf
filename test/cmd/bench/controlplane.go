package main

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"

	etcd "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	podKeys = "/registry/pods/"
	// podsPerTransaction stays under etcd's limits of 128 operations and 1.5 MiB.
	podsPerTransaction = 100
	othersPerNamespace = 100
)

//go:embed pod.yaml
var podYAML []byte

var storageCodec = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)

// controlPlane is an API server with no node, with the shipped RBAC and policy. Pods are stored straight in its etcd,
// since creating 50,000 through the API server would take longer than the whole run.
type controlPlane struct {
	*cluster.Cluster
	etcd *etcd.Client
	// kubeconfig is the controller's.
	kubeconfig string
	// revision is that of the last pod stored.
	revision string
	others   int
}

// apiServer returns the control plane, which it starts on first use.
func (b *bench) apiServer(ctx context.Context) (*controlPlane, error) {
	if b.plane != nil {
		return b.plane, nil
	}
	progress("starting an API server")
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return nil, err
	}
	s := &controlPlane{Cluster: c}
	if s.kubeconfig, err = controller.Install(ctx, c); err == nil {
		s.etcd, err = etcd.New(etcd.Config{Endpoints: []string{c.EtcdURL()}})
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	b.plane = s
	return s, nil
}

func (s *controlPlane) stop() {
	s.etcd.Close()
	s.Stop()
}

func ordinaryPod() (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	return pod, yaml.UnmarshalStrict(podYAML, pod)
}

// template passes a pod through the API server, so that it has its defaults, managed fields and a running status.
func (s *controlPlane) template(ctx context.Context, change func(*corev1.Pod)) (*corev1.Pod, error) {
	pod, err := ordinaryPod()
	if err != nil {
		return nil, err
	}
	change(pod)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	played := kubelet.Start(ctx, s.Client, metav1.NamespaceDefault)
	if pod, err = played.Create(ctx, pod, kubelet.Running(loopback.IP()), kubelet.Ready()); err != nil {
		return nil, err
	}
	return pod, played.Remove(ctx, pod)
}

// stamp copies a template into a pod with an identity and address of its own.
func stamp(template *corev1.Pod, namespace string, number int) *corev1.Pod {
	pod, ip := template.DeepCopy(), loopback.IP()
	pod.Namespace, pod.Name, pod.UID = namespace, pod.GenerateName+strconv.Itoa(number), uuid.NewUUID()
	pod.Status.PodIP, pod.Status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	return pod
}

// store creates or replaces pods, and waits until the API server's cache has them.
func (s *controlPlane) store(ctx context.Context, pods []*corev1.Pod) error {
	for chunk := range slices.Chunk(pods, podsPerTransaction) {
		var puts []etcd.Op
		for _, pod := range chunk {
			unversioned := *pod
			unversioned.ResourceVersion = ""
			encoded, err := runtime.Encode(storageCodec, &unversioned)
			if err != nil {
				return err
			}
			puts = append(puts, etcd.OpPut(podKeys+pod.Namespace+"/"+pod.Name, string(encoded)))
		}
		response, err := s.etcd.Txn(ctx).Then(puts...).Commit()
		if err != nil {
			return fmt.Errorf("store pods in etcd: %w", err)
		}
		s.revision = strconv.FormatInt(response.Header.Revision, 10)
	}
	last := pods[len(pods)-1]
	return poll.Until(ctx, func() error {
		cached, err := s.Client.CoreV1().Pods(last.Namespace).Get(ctx, last.Name, metav1.GetOptions{ResourceVersion: s.revision})
		// The pods of a transaction share a revision, which the cache claims as soon as it has the first of them.
		if err == nil && cached.ResourceVersion != s.revision {
			return fmt.Errorf("the cache has %s at version %s, want %s", last.Name, cached.ResourceVersion, s.revision)
		}
		return err
	})
}

// removePods removes the pods of a namespace.
func (s *controlPlane) removePods(ctx context.Context, namespace string) error {
	_, err := s.etcd.Delete(ctx, podKeys+namespace+"/", etcd.WithPrefix())
	return err
}

// fillWithOthers adds pods that have no gate until there are that many.
func (s *controlPlane) fillWithOthers(ctx context.Context, count int) error {
	progress("%s", sprintf("storing %d other pods", count))
	template, err := s.template(ctx, func(*corev1.Pod) {})
	for err == nil && s.others < count {
		// Ten namespaces at a time keep this process small, and let the API server's cache keep up.
		var pods []*corev1.Pod
		for ; s.others < count && len(pods) < 10*othersPerNamespace; s.others++ {
			pods = append(pods, stamp(template, fmt.Sprintf("team-%d", s.others/othersPerNamespace), s.others))
		}
		err = s.store(ctx, pods)
	}
	return err
}

func (s *controlPlane) register(ctx context.Context, name string, webhook admissionv1.ValidatingWebhook) error {
	configuration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionv1.ValidatingWebhook{webhook}}
	_, err := s.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, configuration, metav1.CreateOptions{})
	return err
}

func (s *controlPlane) unregister(ctx context.Context, name string) error {
	return s.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, name, metav1.DeleteOptions{})
}

func ruleFor(operation admissionv1.OperationType, resource string) []admissionv1.RuleWithOperations {
	return []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{operation},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
	}}
}

func onlyNamespace(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}}
}
