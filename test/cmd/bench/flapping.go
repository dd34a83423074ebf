package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	flappingPods = 10
	// flapEvery is how long a flapping pod stays synced, and then unsynced.
	flapEvery         = 150 * time.Millisecond
	maxFlappingWrites = 5
)

// flapping counts the controller's writes, patches and Events alike, from the pods' first flap on.
func (b *bench) flapping(ctx context.Context) error {
	return b.withFleet(ctx, layout{pods: flappingPods + 1}, func(f *fleet) error {
		f.setSynced(true)
		return b.withGates(ctx, f, corev1.ConditionTrue, "flapping", func(s *controllerProcess, _ map[string]*corev1.Pod) error {
			// Damping holds a pod out only while another serves, and here no kubelet says that it does.
			anchor := f.stored[0]
			ready := []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
			if _, err := f.plane.Client.CoreV1().Pods(anchor.Namespace).Patch(ctx, anchor.Name, types.StrategicMergePatchType, ready, metav1.PatchOptions{}, "status"); err != nil {
				return err
			}
			steadyWindow, window := b.size.shortWindow/2, 2*b.size.scaleWindow
			steady, err := s.observe(ctx, "steady pods", steadyWindow)
			if err != nil {
				return err
			}
			flapCtx, stop := context.WithCancel(ctx)
			var flappers sync.WaitGroup
			for _, pod := range f.stored[1:] {
				flappers.Go(func() { f.replicas[pod.Status.PodIP].flap(flapCtx) })
			}
			flapping, flappingErr := s.observe(ctx, "flapping pods", window)
			f.replicas[anchor.Status.PodIP].setSynced(false)
			unserved, unservedErr := s.observe(ctx, "flapping pods, and none that serves", b.size.shortWindow)
			stop()
			flappers.Wait()
			if err := errors.Join(flappingErr, unservedErr); err != nil {
				return err
			}
			rate := flapping.writes / window.Seconds()
			b.report.add(line{
				what:     sprintf("%d pods flap every %s, over %.0f s", flappingPods, millis(flapEvery), window.Seconds()),
				measured: sprintf("%.1f writes a second", rate), baseline: sprintf("steady: %.1f", steady.writes/steadyWindow.Seconds()),
				target: sprintf("at most %d", maxFlappingWrites), met: rate <= maxFlappingWrites,
			}, line{what: "  while no other replica serves", measured: sprintf("%.1f writes a second", unserved.writes/b.size.shortWindow.Seconds())})
			return nil
		})
	})
}

func (s *served) flap(ctx context.Context) {
	for sleep(ctx, rand.N(flapEvery)); ctx.Err() == nil; sleep(ctx, flapEvery) {
		s.setSynced(!s.HasSynced())
	}
}
