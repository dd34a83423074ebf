package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"syncgate.dev/syncgate/internal/cli/diagnosis"
	"syncgate.dev/syncgate/internal/cli/printer"
	"syncgate.dev/syncgate/internal/webhooks"
)

// nameWidth is what 120 columns leave beside the longest policy and result.
const nameWidth = 77

var shortKinds = map[string]string{webhooks.Validating.Name: "validating", webhooks.Mutating.Name: "mutating", webhooks.CRD.Name: "conversion"}

// printTable lists each Service, its registrations and their replicas. Unless it is wide, replicas that all
// pass share their registration's row.
func printTable(out *printer.Printer, registrations []diagnosis.Registration) {
	if len(registrations) == 0 {
		return
	}
	wide, table := out.Format == printer.Wide, out.NewTable()
	add := func(name, policy string, r diagnosis.Replica) {
		if runes := []rune(name); !wide && len(runes) > nameWidth {
			name = string(runes[:nameWidth/2-1]) + "..." + string(runes[len(runes)-nameWidth/2+1:])
		}
		cells := []printer.Cell{{Text: name}, {Text: policy}, {Text: r.Result, Colour: r.Colour}}
		if wide {
			cells = append(cells, printer.Cell{Text: r.IP}, printer.Cell{Text: r.Node}, printer.Cell{Text: r.Message})
		}
		table.Add(cells...)
	}
	add("SERVICE, REGISTRATION, REPLICA", "POLICY", diagnosis.Replica{IP: "IP", Node: "NODE", Verdict: diagnosis.Verdict{Result: "RESULT", Message: "MESSAGE"}})
	var heading string
	for _, r := range registrations {
		if server := cmp.Or(r.Service, r.URL); server != heading {
			heading = server
			add(heading, "", diagnosis.Replica{})
		}
		name := "  " + cmp.Or(shortKinds[r.Kind], strings.ToLower(r.Kind)) + "/" + r.Name
		if r.Webhook != "" && (wide || r.OneOfSeveral) {
			name += " " + r.Webhook
		}
		allPass := !slices.ContainsFunc(r.Replicas, func(r diagnosis.Replica) bool { return r.Result != diagnosis.OK || !r.Ready })
		if r.Result == diagnosis.OK && !allPass {
			r.Result = ""
		} else if r.Result == diagnosis.OK && len(r.Replicas) > 0 {
			r.Result = fmt.Sprintf("%s on %s", r.Result, printer.Count(len(r.Replicas), "replica"))
		}
		add(name, r.Policy, diagnosis.Replica{Verdict: r.Verdict})
		for _, replica := range r.Replicas {
			if !replica.Ready {
				replica.Name += " (not Ready)"
			}
			if wide || !allPass {
				add("    "+replica.Name, "", replica)
			}
		}
	}
	table.Flush()
	out.Printf("\n")
}
