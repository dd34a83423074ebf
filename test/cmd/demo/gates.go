package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/process"
	"syncgate.dev/syncgate/test/harness/repo"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// The Service leads the controller from the registration to the pods. With no node, nothing is sent through it.
const service = `{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: webhook}]}}`

var syncDelays = []time.Duration{3 * time.Second, 6 * time.Second, 9 * time.Second}

// showGates is the demo for a user who cannot run the node: real processes on loopback, and a played kubelet.
func showGates(s *screen, noNode error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := openGates(ctx, s); ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	s.print(line{},
		line{normal.f("Each gate opened once its replica had synced and its certificate had verified.")},
		line{yellow.f("The Service step is skipped: %v.", noNode)},
		line{normal.f("On a real node, `make demo` rolls the webhook, and finds a stale replica.")})
	return nil
}

func openGates(ctx context.Context, s *screen) error {
	program, webhookErr := repo.Build(ctx, webhook.Discovery)
	_, controllerErr := repo.Build(ctx, controller.Dir)
	if err := errors.Join(webhookErr, controllerErr); err != nil {
		return err
	}
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer c.Stop()
	s.print(
		line{bold.f("Three replicas of a webhook start against a real Kubernetes 1.%d API server.", c.Minor)},
		line{normal.f("Their containers are ready at once, but they sync after 3, 6 and 9 s.")},
		line{cells[serving], faint.f(" Ready   "), cells[heldBack], faint.f(" held back by the gate")},
		line{})
	s.progress("Starting the controller")
	kubeconfig, err := controller.Install(ctx, c)
	if err != nil {
		return err
	}
	gatecontroller, err := controller.Start(ctx, kubeconfig)
	if err != nil {
		return err
	}
	defer gatecontroller.Kill()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replicas := &localReplicas{cluster: c, program: program, statusAddresses: map[string]string{}}
	defer replicas.kill()
	if err := replicas.start(ctx); err != nil {
		return err
	}
	recorder, err := history.Record(ctx, c.Client, replicas.namespace)
	if err != nil {
		return err
	}
	v := &view{recorder: recorder, synced: func(ctx context.Context, replica history.Replica) bool {
		synced, _ := webhook.SyncedAt(ctx, replicas.statusAddresses[replica.Name]) // one that does not answer has not synced
		return synced
	}}
	return v.follow(ctx, s, func() error {
		for _, pod := range replicas.pods {
			if _, err := c.WaitForGate(ctx, pod, corev1.ConditionTrue, "Ready"); err != nil {
				return err
			}
		}
		return poll.Throughout(ctx, 2*time.Second, gatecontroller.Alive) // so that the last replica is seen Ready
	})
}

// localReplicas are processes of the example webhook, each with a pod that stands for it.
type localReplicas struct {
	cluster *cluster.Cluster
	program string

	namespace       string
	pods            []*corev1.Pod
	processes       []*process.Process
	statusAddresses map[string]string
}

func (r *localReplicas) start(ctx context.Context) (err error) {
	if r.namespace, err = r.cluster.NewNamespace(ctx, "demo"); err != nil {
		return err
	}
	ca, dir := pki.NewCA(), filepath.Join(r.cluster.Dir, "webhook")
	if err := errors.Join(
		r.cluster.Apply(ctx, r.namespace, []byte(service)),
		os.Mkdir(dir, 0o700),
		ca.Issue("webhook."+r.namespace+".svc").WriteTo(dir),
		os.WriteFile(filepath.Join(dir, "ca.crt"), ca.CertPEM, 0o600),
	); err != nil {
		return err
	}
	k := kubelet.Start(ctx, r.cluster.Client, r.namespace)
	for i, delay := range syncDelays {
		if err := r.add(ctx, k, fmt.Sprintf("webhook-%d", i+1), dir, delay); err != nil {
			return err
		}
	}
	return nil
}

func (r *localReplicas) add(ctx context.Context, k *kubelet.Kubelet, name, tlsDir string, delay time.Duration) error {
	ip := loopback.IP()
	ports, err := loopback.FreePorts(ip, 2)
	if err != nil {
		return err
	}
	r.statusAddresses[name] = fmt.Sprintf("%s:%d", ip, ports[1])
	cmd := exec.Command(r.program, "--kubeconfig="+r.cluster.Kubeconfig, "--service="+r.namespace+"/webhook", "--sync-delay="+delay.String(),
		fmt.Sprintf("--webhook-bind-address=%s:%d", ip, ports[0]), "--status-bind-address="+r.statusAddresses[name],
		"--tls-cert-file=tls.crt", "--tls-key-file=tls.key", "--ca-file=ca.crt")
	cmd.Dir = tlsDir
	started, err := process.Start(cmd)
	if err != nil {
		return err
	}
	r.processes = append(r.processes, started)

	pod := kubelet.GatedPod(name,
		corev1.ContainerPort{Name: "webhook", ContainerPort: int32(ports[0])},
		corev1.ContainerPort{Name: "sync-status", ContainerPort: int32(ports[1])})
	pod.Labels["app"] = "webhook"
	pod, err = k.Create(ctx, pod, kubelet.Running(ip), kubelet.Ready())
	r.pods = append(r.pods, pod)
	return err
}

func (r *localReplicas) kill() {
	for _, p := range r.processes {
		p.Kill()
	}
}
