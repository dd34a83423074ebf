// Package registration creates or updates a workload's own validating and
// mutating webhook configurations when it starts, and can keep them registered.
//
// Use it in a webhook that registers itself instead of shipping its
// configurations in a chart. It retries through an API server outage, keeps
// a CA bundle that cert-manager or the like has injected, and may run in every
// replica at once.
//
// It needs the verbs list, create and update on the configurations. List and
// update can be limited to their names.
//
// The package is a module of its own, and works with client-go 0.32 and later.
package registration
