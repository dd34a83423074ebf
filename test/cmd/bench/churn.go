package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	maxChurnRatio = 2
	editInterval  = 250 * time.Millisecond
	// largeServices have as many canaries as an object's annotations have room for.
	largeServices, largeCanaries, largeCanaryKeys = 10, 4, 3000
)

// churn measures what a Service that keeps changing costs the controller, beside the gates of other namespaces.
func (b *bench) churn(ctx context.Context) error {
	return b.withFleet(ctx, layout{pods: b.size.gated}, func(f *fleet) error {
		f.setSynced(true)
		for _, beside := range []struct {
			what        string
			count       int
			annotations map[string]string
		}{
			{sprintf("%d other Services", b.size.otherServices), b.size.otherServices, nil},
			{sprintf("%d that have large canaries", largeServices), largeServices, largeAnnotations()},
		} {
			err := f.withServices(ctx, beside.count, beside.annotations, func(namespace string) error {
				if err := f.plane.store(ctx, f.stored); err != nil {
					return err
				}
				return b.withGates(ctx, f, corev1.ConditionTrue, "churn", func(s *controllerProcess, _ map[string]*corev1.Pod) error {
					resting, restingErr := s.observe(ctx, "no edits", b.size.scaleWindow)
					edited, editedErr := f.observeEdits(ctx, s, namespace, b.size.scaleWindow)
					if err := errors.Join(restingErr, editedErr); err != nil {
						return err
					}
					ratio := edited.millicores / resting.millicores
					b.report.add(line{
						what:     "A Service is edited 4 times a second, among " + beside.what,
						measured: sprintf("%.0f millicores, %.1fx", edited.millicores, ratio), baseline: sprintf("no edits: %.0f", resting.millicores),
						target: sprintf("at most %dx", maxChurnRatio), met: ratio <= maxChurnRatio,
					})
					return nil
				})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func largeAnnotations() map[string]string {
	var data strings.Builder
	for i := range largeCanaryKeys {
		fmt.Fprintf(&data, "key%d: value, ", i)
	}
	annotations := map[string]string{}
	for i := range largeCanaries {
		annotations[fmt.Sprint(canaryKey, i)] = "{expect: deny, object: {apiVersion: v1, kind: ConfigMap, data: {" + data.String() + "}}}"
	}
	return annotations
}

// withServices calls use with a namespace of Services that no registration names.
func (f *fleet) withServices(ctx context.Context, count int, annotations map[string]string, use func(namespace string) error) error {
	namespace, err := f.plane.NewNamespace(ctx, "tenant")
	if err != nil {
		return err
	}
	services := f.plane.Client.CoreV1().Services(namespace)
	forEach := func(do func(name string) error) error {
		var all errgroup.Group
		all.SetLimit(8)
		for i := range count {
			all.Go(func() error { return do(fmt.Sprint("service-", i)) })
		}
		return all.Wait()
	}
	if err := forEach(func(name string) error {
		_, err := services.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{"app": name}},
		}, metav1.CreateOptions{})
		return err
	}); err != nil {
		return err
	}
	return errors.Join(use(namespace), forEach(func(name string) error { return services.Delete(ctx, name, metav1.DeleteOptions{}) }))
}

// observeEdits measures a window in which one Service's selector and annotations keep changing.
func (f *fleet) observeEdits(ctx context.Context, s *controllerProcess, namespace string, window time.Duration) (activity, error) {
	var editing errgroup.Group
	editing.Go(func() error {
		for i, end := 0, time.Now().Add(window); time.Now().Before(end); i++ {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"syncgate.dev/replace-after":"%ds"}},"spec":{"selector":{"edit":"%[1]d"}}}`, i)
			if _, err := f.plane.Client.CoreV1().Services(namespace).Patch(ctx, "service-0", types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return err
			}
			sleep(ctx, time.Until(end.Add(time.Duration(i+1)*editInterval-window)))
		}
		return nil
	})
	edited, err := s.observe(ctx, "four edits a second", window)
	return edited, errors.Join(err, editing.Wait())
}
