package webhooks

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	configMap   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: canary}}`
	cleanCanary = "expect: deny\nmessage: owner\nobject: " + configMap + "\n"
)

var spellings = map[string]string{
	"JSON's own escapes":         `{"expect": "deny", "message": "\u006fwner", "object": {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "canary"}}}`,
	"a byte order mark and CRLF": "\ufeff" + strings.ReplaceAll(cleanCanary, "\n", "\r\n"),
	"comments and markers":       "# why\n---\n" + cleanCanary + "# more\n---\n",
	"keywords in another case":   "Expect: DENY\nOperation: create\nMessage: owner\nObject: " + configMap,
	"a block scalar":             "expect: deny\nmessage: |\n  owner\nobject: " + configMap,
	"indented":                   "  expect: deny\n  message: owner\n  object: " + configMap,
	"JSON with tabs":             "{\n\t\"expect\": \"deny\",\n\t\"message\": \"owner\",\n\t\"object\": {\"kind\": \"ConfigMap\", \"apiVersion\": \"v1\", \"metadata\": {\"name\": \"canary\"}}\n}",
}

func TestACanaryIsTheSameHoweverItIsTyped(t *testing.T) {
	clean, err := ParseCanary("a", cleanCanary)
	if err != nil || clean.Expect != ExpectDeny || clean.Operation != "CREATE" || clean.User.Username != canaryUser {
		t.Fatalf("got %+v, %v", clean, err)
	}
	for how, text := range spellings {
		if got, err := ParseCanary("a", text); err != nil || got.Digest != clean.Digest {
			t.Errorf("%s: got %+v, %v", how, got, err)
		}
	}
}

var badCanaries = map[string]string{
	"{expect: allow, object: {apiVersion: ../api, kind: Pod}}":                               "needs an apiVersion",
	"{expect: allow, object: {apiVersion: v1, kind: Pod, metadata: {namespace: a/secrets}}}": "no valid name",
	"":                         "object is missing",
	"expect: refuse":           "must be allow, deny or patch",
	"{expect: deny, patch: x}": "needs expect: patch",
	"{kind: Pod}":              "needs an apiVersion",
	"deny":                     "a canary is a mapping",
	"expect: [":                "line 1",
	"expect: deny":             "object is missing",
	"{expect: deny, apiVersion: v1, kind: Pod}":                                       "a canary is a mapping",
	cleanCanary + "mesage: x":                                                         `unknown field "mesage"`,
	cleanCanary + "expect: allow":                                                     "already set",
	cleanCanary + "operation: CONNECT":                                                "must be CREATE, UPDATE or DELETE",
	cleanCanary + "oldObject: " + configMap:                                           "oldObject needs operation",
	cleanCanary + "---\n" + cleanCanary:                                               "more than one YAML document",
	"{expect: allow, message: x, object: {}}":                                         "needs expect: deny",
	"{expect: allow, object: {kind: Pod}}":                                            "needs an apiVersion and a kind",
	"{expect: allow, object: text}":                                                   "no Kubernetes object",
	"{expect: patch, operation: delete}":                                              "cannot be patched",
	"expect: \"\\e[2J\"":                                                              `"\x1b[2j"`,
	"&a [*a]":                                                                         "nested more than",
	strings.Repeat("[", 200) + strings.Repeat("]", 200):                               "nested more than",
	strings.Repeat("#", MaxCanaryBytes+1):                                             "larger than 64 KiB",
	"[&a " + strings.Repeat("x", 30000) + strings.Repeat(", *a", 5000) + "]":          "larger than 64 KiB",
	"{expect: allow, object: {apiVersion: v1, kind: ConfigMap, data: {replicas: 3}}}": "no valid ConfigMap",
	cleanCanary + "operation: UPDATE\noldObject: {apiVersion: v1, kind: Secret}":      "same apiVersion and kind",
}

func TestABadCanaryIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range badCanaries {
		if _, err := ParseCanary("a", text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80q: got %v, want %q", text, err, cause)
		}
	}
}

func FuzzCanary(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	for text := range badCanaries {
		f.Add(text[:min(len(text), 1000)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		canary, err := ParseCanary("a", text)
		switch {
		case err != nil && (len(err.Error()) > maxErrorBytes || strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) })):
			t.Errorf("the error is %q", err)
		case err == nil && (canary.Object.Raw == nil || canary.Digest == ""):
			t.Errorf("%q gives %+v", text, canary)
		}
	})
}

func TestSettings(t *testing.T) {
	annotations := map[string]string{KeyTestCalls: " False\r\n", KeyReplaceAfter: "30", "syncgate.dev/tls": "off", "other": "x", CanaryPrefix + "blank": " "}
	for i := range MaxCanaries + 5 {
		annotations[fmt.Sprintf("%s%02d", CanaryPrefix, i)] = cleanCanary
	}
	got := ParseSettings(annotations)
	if got.TestCalls == nil || *got.TestCalls || *got.ReplaceAfter != 30*time.Second || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "belong on the pod") {
		t.Errorf("got %+v", got)
	}
	if last := got.Canaries[len(got.Canaries)-1]; len(got.Canaries) != MaxCanaries+1 || got.Canaries[MaxCanaries-1].Invalid != "" || !strings.Contains(last.Invalid, "at most 16") {
		t.Errorf("%d canaries, and the last is %+v", len(got.Canaries), last)
	}
}

func TestSwitchesAndThePaceAreReadAsTyped(t *testing.T) {
	got := ParseSettings(map[string]string{KeyCompare: "TRUE\n", KeyGate: "false", KeyAskEvery: "2"})
	if !*got.Compare || *got.Gate || got.AskEvery != 2*time.Second || got.TestCalls != nil || got.Warnings != nil {
		t.Errorf("got %+v", got)
	}
	got = ParseSettings(map[string]string{KeyCompare: "yes", KeyAskEvery: "2ms"})
	if got.Compare != nil || got.AskEvery != 0 || len(got.Warnings) != 2 || !strings.Contains(got.Warnings[0], "at least 1s") {
		t.Errorf("got %+v", got)
	}
}

func TestACanaryFileIsReadHoweverItWasSaved(t *testing.T) {
	const text = "{\"expect\": \"deny\", \"message\": \"\\ud83d\\udeab a\\/b\",\r\n\"object\": {\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\"}}"
	for _, saved := range []encoding.Encoding{utf.UTF8, utf.UTF8BOM, utf.UTF16(utf.LittleEndian, utf.UseBOM), utf.UTF16(utf.BigEndian, utf.UseBOM)} {
		annotation, err := ReadCanary(transform.NewReader(strings.NewReader(text), saved.NewEncoder()))
		if got := ParseSettings(map[string]string{CanaryPrefix + "a": annotation}).Canaries; err != nil || got[0].Message != "🚫 a/b" {
			t.Errorf("%s: got %+v, %v", saved, got, err)
		}
	}
}

func TestAPlainManifestIsASample(t *testing.T) {
	plain, err := ParseCanary("a", configMap)
	wrapped, _ := ParseCanary("a", "object: "+configMap)
	if err != nil || !plain.IsSample() || plain.Digest != wrapped.Digest {
		t.Errorf("got %+v and %+v, %v", plain, wrapped, err)
	}
}
