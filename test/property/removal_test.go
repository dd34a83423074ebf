package property_test

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestEachPropertyFailsWithoutItsRule builds the controller with one function short-circuited, and expects the
// random histories to notice.
func TestEachPropertyFailsWithoutItsRule(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the test again for each rule")
	}
	const decision, reconcile = "controller/decision", "controller/reconcile"
	for rule, removal := range map[string]struct{ pkg, function, returns, breaks string }{
		"a restart voids the evidence":                     {"probe", "fullKey", `kind.Name + check.Key`, onlyOnEvidence},
		"a new bundle voids the evidence":                  {"webhooks", "digest", `""`, onlyOnEvidence},
		"a canary is asked":                                {"probe", "planCanaries", `nil`, onlyOnEvidence},
		"closing needs a witness":                          {decision, "servedGate", `p.shut(gatedpod.StatusInvalid, "")`, neverTheLast},
		"a witness is read from the API server":            {reconcile, "confirmVersions", `nil`, neverTheLast},
		"a follower rescues what the leader cannot":        {decision, "rescues", `false`, opensInTheEnd},
		"there is a last resort":                           {decision, "lastResortAt", `time.Time{}`, neverWorse},
		"but not on the pod's own word":                    {decision, "findOwnWord", ``, closesInTheEnd},
		"a check that all replicas fail is suspended":      {decision, "suspends", `false`, asGoodAsTwin},
		"a canary needs a majority":                        {decision, "isMajority", `true`, asGoodAsTwin},
		"what vanishes for a moment changes nothing":       {decision, "checkHasVanished", `false`, staysClosed},
		"an eviction waits for the last one's replacement": {decision, "isReplaced", `true`, oneAtATime},
		"a replica that does not follow is behind":         {decision, "findBehind", ``, findsTheStale},
		"and stays out until the others have answered":     {decision, "awaitAnswer", ``, staysClosed},
	} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			overlay := shortCircuit(t, filepath.Join("../../internal", removal.pkg), removal.function, removal.returns)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-ldflags=-w",
				"-run", "^"+testOf(removal.breaks)+"$", ".", "-property="+removal.breaks, "-rapid.checks=10000", "-rapid.shrinktime=0s").CombinedOutput()
			if err == nil || !strings.Contains(string(output), removal.breaks) {
				t.Errorf("want a failure of %q, got %v:\n%.1500s", removal.breaks, err, output)
			}
		})
	}
}

func testOf(property string) string {
	switch property {
	case asGoodAsTwin, staysClosed, oneAtATime:
		return "TestBesideAnUngatedTwin"
	case findsTheStale:
		return "TestComparingFindsTheReplicaThatIsBehind"
	default:
		return "TestRandomHistories"
	}
}

// shortCircuit returns a build overlay in which the function returns at once.
func shortCircuit(t *testing.T, dir, function, returns string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must(err)
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(err)
		parsed, err := parser.ParseFile(token.NewFileSet(), file, source, 0)
		must(err)
		for _, declaration := range parsed.Decls {
			if found, ok := declaration.(*ast.FuncDecl); ok && found.Name.Name == function {
				changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
				index, err := json.Marshal(map[string]map[string]string{"Replace": {file: changed}})
				must(err)
				body := int(found.Body.Lbrace-parsed.FileStart) + 1
				must(os.WriteFile(changed, slices.Insert(source, body, []byte("return "+returns+";")...), 0o600))
				must(os.WriteFile(overlay, index, 0o600))
				return overlay
			}
		}
	}
	t.Fatalf("%s has no function %s: point this test to where the rule is now", dir, function)
	return ""
}
