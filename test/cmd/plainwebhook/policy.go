package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

type review struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *request  `json:"request,omitempty"`
	Response   *response `json:"response,omitempty"`
}

type request struct {
	UID    string `json:"uid"`
	Name   string `json:"name"`
	Object struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	} `json:"object"`
}

type response struct {
	UID       string   `json:"uid"`
	Allowed   bool     `json:"allowed"`
	Status    *status  `json:"status,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	Patch     []byte   `json:"patch,omitempty"`
	PatchType string   `json:"patchType,omitempty"`
}

type status struct {
	Message string `json:"message"`
}

type policy struct {
	loaded  atomic.Bool
	require string
	noisy   bool
}

func (p *policy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body review
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	answer := p.validate(body.Request)
	if p.noisy && r.URL.Path == "/mutate" {
		answer = randomPatch()
	}
	answer.UID = body.Request.UID
	body.Request, body.Response = nil, &answer
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}

func (p *policy) validate(asked *request) response {
	var broken []string
	if asked.Name == "forbidden" {
		broken = append(broken, "the name is forbidden")
	}
	if p.require != "" && asked.Object.Metadata.Annotations[p.require] == "" {
		broken = append(broken, "the annotation "+p.require+" is required")
	}
	if len(broken) == 0 || !p.loaded.Load() {
		return response{Allowed: true}
	}
	var warnings []string
	if p.noisy {
		// A pod's host name is its own name. With none, the message is only less noisy.
		pod, _ := os.Hostname()
		broken = shuffled(append(broken, "checked by "+pod, "checked at "+time.Now().Format(time.UnixDate))...)
		warnings = shuffled("this policy is new", "ask the platform team")
	}
	return response{Status: &status{strings.Join(broken, "; ")}, Warnings: warnings}
}

// randomPatch has only two outcomes, so that replicas often agree by chance, with themselves and with each other.
func randomPatch() response {
	steps := shuffled(
		fmt.Sprintf(`{"op":"add","path":"/metadata/labels","value":{"shard":"%d"}}`, rand.N(2)),
		fmt.Sprintf(`{"op":"add","path":"/data","value":{"at":%q}}`, time.Now().Format(time.RFC3339)))
	return response{Allowed: true, Patch: []byte("[" + strings.Join(steps, ",") + "]"), PatchType: "JSONPatch"}
}

func shuffled(items ...string) []string {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
