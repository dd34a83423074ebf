package diagnosis

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"syncgate.dev/syncgate/internal/cli/printer"
	"syncgate.dev/syncgate/internal/webhooks"
)

// kubectl starts a command on the registering object.
func (s *snapshot) kubectl(verb string, r webhooks.Registration) string {
	return fmt.Sprintf("%s %s %s %s", s.Commands.Kubectl, verb, strings.ToLower(r.Kind), printer.ShellWord(clean(r.Name)))
}

// patchWebhook sets fields, given as YAML, of one webhook of a configuration.
func (s *snapshot) patchWebhook(r webhooks.Registration, fields string) string {
	return s.kubectl("patch", r) + " -p " + printer.ShellWord(printer.Indent("webhooks:\n- name: "+r.Admission.Name+printer.Indent(fields)))
}

func (s *snapshot) patchService(svc *service, spec string) string {
	return fmt.Sprintf(`%s patch service -n %s %s -p '{"spec":{%s}}'`, s.Commands.Kubectl, svc.name.Namespace, svc.name.Name, spec)
}

// manifest is an object as YAML for pasting.
func manifest(object runtime.Object) string {
	// Neither call can fail for an API type.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(fields, "status")
	text, _ := yaml.Marshal(fields)
	return printer.Indent(string(text))
}
