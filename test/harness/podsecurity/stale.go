package podsecurity

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	// CanaryName is the name that SetCanary gives.
	CanaryName = "host-network"
	// ReplaceAfter is how long SetCanary and Compare let a gate stay closed before its pod is evicted.
	ReplaceAfter = 5 * time.Second

	warmUpCalls = 24
)

// StartLoad makes calls in step, so that the API server opens connections to several replicas.
func (d *Deployment) StartLoad(ctx context.Context, call func(context.Context) error) *load.Load {
	return load.Start(ctx, d.node.Client, d.Tenant.Namespace, load.Options{Rate: 24, Callers: 8, InStep: true, Call: call})
}

// SetCanary makes the Service expect the answer that is right at a level, and ask that a replica which fails be replaced.
func (d *Deployment) SetCanary(ctx context.Context, level Level) error {
	return d.node.AnnotateService(ctx, d.Webhook.Namespace, webhook.Name, map[string]string{
		"canary.syncgate.dev/" + CanaryName: d.Tenant.Canary(level),
		"syncgate.dev/replace-after":        ReplaceAfter.String(),
	})
}

// Compare has the replicas compared, and one that is behind replaced. askEvery is 0 for the default pace.
func (d *Deployment) Compare(ctx context.Context, askEvery time.Duration) error {
	annotations := map[string]string{"syncgate.dev/replace-after": ReplaceAfter.String()}
	if askEvery > 0 {
		annotations["syncgate.dev/ask-every"] = askEvery.String()
	}
	return d.Webhook.Compare(ctx, annotations)
}

// CutOneWatch silences the watch of a replica to which the API server has warm connections, so that it will miss
// the next change of level. The level must be Privileged.
func (d *Deployment) CutOneWatch(ctx context.Context) (stale corev1.Pod, heal func() error, err error) {
	calls := d.StartLoad(ctx, d.Tenant.CheckAllowed)
	defer calls.Stop()
	// Every replica must have seen the present level, or the one that is cut might be right about the next.
	var wrong, since int
	if err := poll.Until(ctx, func() error {
		counts := calls.Counts()
		if counts.Wrong+counts.Failed > wrong {
			wrong, since = counts.Wrong+counts.Failed, counts.Calls
		}
		if counts.Calls-since < warmUpCalls {
			return fmt.Errorf("too few right answers in a row: %s", counts)
		}
		return nil
	}); err != nil {
		return stale, nil, err
	}
	if stale, err = d.busiest(ctx); err != nil {
		return stale, nil, err
	}
	heal, err = d.node.CutFromAPIServer(ctx, stale)
	return stale, heal, err
}

// busiest returns the replica that has judged the most pods. The API server keeps its connections, so another may get no calls.
func (d *Deployment) busiest(ctx context.Context) (found corev1.Pod, err error) {
	pods, err := d.Webhook.Pods(ctx)
	if err != nil {
		return found, err
	}
	var most float64
	for _, pod := range pods {
		text, err := d.node.Client.CoreV1().Pods(pod.Namespace).ProxyGet("https", pod.Name, strconv.Itoa(port), "metrics", nil).DoRaw(ctx)
		if err != nil {
			return found, fmt.Errorf("read the metrics of %s: %w", pod.Name, err)
		}
		metrics, err := controller.ParseMetrics(text)
		if err != nil {
			return found, fmt.Errorf("parse the metrics of %s: %w", pod.Name, err)
		}
		if judged := metrics.Sum("pod_security_evaluations_total", "mode", "enforce"); judged > most {
			found, most = pod, judged
		}
	}
	if most == 0 {
		return found, errors.New("no replica has judged a pod")
	}
	return found, nil
}
