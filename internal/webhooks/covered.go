package webhooks

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/gatedpod"
)

// coveredPrefix is followed by a namespace, so that a selector can never reach the pods of another.
const coveredPrefix = "covered." + gatedpod.Prefix

// CoveredAnnotations lists Services for the chart's admission policy, which reads them from the controller's pods.
// A value is "name:key=value,key=value name:key=value". The API server allows no separator in a name or a label.
func CoveredAnnotations(services []*Service) map[string]string {
	annotations := map[string]string{}
	for _, service := range services {
		key := coveredPrefix + service.Namespace
		annotations[key] = strings.TrimSpace(annotations[key] + " " + service.Name + ":" + labels.Set(service.Spec.Selector).String())
	}
	return annotations
}

// CoveredBy returns the Services that a pod of the controller lists.
func CoveredBy(controller *corev1.Pod) (services []types.NamespacedName) {
	for key, value := range controller.Annotations {
		if namespace, found := strings.CutPrefix(key, coveredPrefix); found {
			for entry := range strings.FieldsSeq(value) {
				name, _, _ := strings.Cut(entry, ":")
				services = append(services, types.NamespacedName{Namespace: namespace, Name: name})
			}
		}
	}
	return services
}
