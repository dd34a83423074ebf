package controller

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

type wholePods struct{ typedcorev1.PodInterface }

func (wholePods) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*corev1.Pod, error) {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2", ManagedFields: make([]metav1.ManagedFieldsEntry, 1)},
		Spec:       corev1.PodSpec{Volumes: make([]corev1.Volume, 1)},
	}, nil
}

func TestTheReplyToAWriteIsTrimmedLikeACachedPod(t *testing.T) {
	pod, err := podClient{PodInterface: wholePods{}}.Patch(t.Context(), "pod", types.StrategicMergePatchType, nil, metav1.PatchOptions{})
	if err != nil || pod.ResourceVersion != "2" || pod.ManagedFields != nil || pod.Spec.Volumes != nil {
		t.Errorf("got %+v, %v", pod, err)
	}
}
