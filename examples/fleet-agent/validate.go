package main

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// refersToAnnotation holds Kind/name or Kind.group/name.
const refersToAnnotation = "example.syncgate.dev/refers-to"

// validator trusts the caches as they are.
type validator struct{ resources *resources }

func (v validator) Handle(_ context.Context, request admission.Request) admission.Response {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if reference, ok := object.Annotations[refersToAnnotation]; ok {
		kind, name, _ := strings.Cut(reference, "/")
		if err := v.resources.find(schema.ParseGroupKind(kind), cache.NewObjectName(request.Namespace, name)); err != nil {
			return admission.Denied(err.Error())
		}
	}
	return admission.Allowed("")
}
