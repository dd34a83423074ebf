package informers

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// apiRequest is a list or a watch.
type apiRequest struct {
	// resource is "resource.group".
	resource string
	key      streamKey
	kind     requestKind
	// prefix is what a proxy has put before the API's own path.
	prefix string
	// byInformer marks what a reflector sends: its first list, or any of its watches.
	byInformer bool
}

// streamKey tells apart the informers of one resource.
type streamKey struct {
	namespace, labels, fields string
	version, encoding         string
	metadataOnly              bool
}

func (k streamKey) scope() string {
	var parts []string
	for _, part := range [][2]string{{"namespace ", k.namespace}, {"labels ", k.labels}, {"fields ", k.fields}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	if k.metadataOnly {
		parts = append(parts, "metadata only")
	}
	return strings.Join(parts, ", ")
}

// parseRequest returns nil for a request that is not a list or a watch.
func parseRequest(r *http.Request) *apiRequest {
	if r.Method != http.MethodGet {
		return nil
	}
	// A proxy may put a path of its own before the API's.
	path := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	root := slices.IndexFunc(path, func(segment string) bool { return segment == "api" || segment == "apis" })
	if root < 0 {
		return nil
	}
	prefix := strings.Join(path[:root], "/")
	var group string
	var key streamKey
	switch path = path[root:]; {
	case path[0] == "api" && len(path) > 2:
		key.version, path = path[1], path[2:]
	case path[0] == "apis" && len(path) > 3:
		group, key.version, path = "."+path[1], path[2], path[3:]
	default:
		return nil
	}
	if len(path) == 3 && path[0] == "namespaces" {
		key.namespace, path = path[1], path[2:]
	}
	if len(path) != 1 {
		return nil
	}

	query, accept := r.URL.Query(), r.Header.Get("Accept")
	key.labels, key.fields = query.Get("labelSelector"), query.Get("fieldSelector")
	key.encoding, _, _ = strings.Cut(accept, ";")
	key.metadataOnly = strings.Contains(accept, "as=PartialObjectMetadata")
	isSet := func(name string) bool { set, _ := strconv.ParseBool(query.Get(name)); return set }
	request := &apiRequest{resource: path[0] + group, key: key, kind: plainWatch, prefix: prefix, byInformer: query.Has("timeoutSeconds")}
	if !isSet("watch") {
		request.kind, request.byInformer = plainList, query.Get("resourceVersion") == "0" && query.Has("limit")
	} else if isSet("sendInitialEvents") && isSet("allowWatchBookmarks") {
		request.kind = streamingList
	}
	return request
}

// informerNames returns the names that an informer making the request may have
// been added under.
func (r *apiRequest) informerNames() []string {
	switch {
	case r == nil:
		return nil
	case r.key.namespace == "":
		return []string{r.resource}
	}
	return []string{r.resource, r.resource + "/" + r.key.namespace}
}
