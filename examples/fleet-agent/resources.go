package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const rediscoveryPeriod = 30 * time.Second

// resources keeps an informer for every resource of the cluster. It knows nothing of readiness.
type resources struct {
	discovery discovery.DiscoveryInterface
	factory   dynamicinformer.DynamicSharedInformerFactory

	mu    sync.RWMutex
	kinds map[schema.GroupKind]kindCache
}

type kindCache struct {
	cache.Store
	namespaced bool
}

func (r *resources) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := r.discover(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Could not discover the API resources, will retry")
		}
	}, rediscoveryPeriod)
}

func (r *resources) discover(ctx context.Context) error {
	// One aggregated API that is down must not stop the rest.
	lists, err := r.discovery.ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return err
	}
	kinds := map[schema.GroupKind]kindCache{}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return err
		}
		for _, resource := range list.APIResources {
			informer := r.factory.ForResource(version.WithResource(resource.Name)).Informer()
			kinds[version.WithKind(resource.Kind).GroupKind()] = kindCache{informer.GetStore(), resource.Namespaced}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kinds = kinds
	r.factory.Start(ctx.Done())
	return nil
}

// find returns nil if the caches have the object.
func (r *resources) find(kind schema.GroupKind, object cache.ObjectName) error {
	r.mu.RLock()
	objects, known := r.kinds[kind]
	r.mu.RUnlock()
	if !known {
		return fmt.Errorf("the kind %s is not known", kind)
	}
	if !objects.namespaced {
		object.Namespace = ""
	}
	_, exists, err := objects.GetByKey(object.String())
	if err == nil && !exists {
		err = fmt.Errorf("%s %q was not found", kind, object.Name)
	}
	return err
}
