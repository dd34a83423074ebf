package webhook

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/poll"
)

// Compare has the replicas compared, sets the further annotations on the Service, and waits until every gate
// says that its replica has answered the samples.
func (w *Webhook) Compare(ctx context.Context, more map[string]string) error {
	annotations := map[string]string{"syncgate.dev/compare": "true"}
	maps.Copy(annotations, more)
	if err := w.node.AnnotateService(ctx, w.Namespace, Name, annotations); err != nil {
		return err
	}
	return poll.Until(ctx, func() error {
		pods, err := w.Pods(ctx)
		for _, pod := range pods {
			if gate := cluster.Condition(&pod, cluster.Gate); gate.Reason != "Ready" || !strings.Contains(gate.Message, "sample") {
				return fmt.Errorf("the gate of %s is %s: %s", pod.Name, gate.Reason, gate.Message)
			}
		}
		return err
	})
}
