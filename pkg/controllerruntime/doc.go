// Package controllerruntime makes a controller-runtime manager that reports
// whether its cache is fit to answer from, and does not answer when it is not.
//
// Call [NewManager] in place of ctrl.NewManager. For a program without a manager,
// use syncgate.dev/syncgate/pkg/informers itself.
//
// The package is a module of its own, and works with controller-runtime 0.20 and later.
package controllerruntime
