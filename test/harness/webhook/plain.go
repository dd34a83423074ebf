package webhook

import "context"

// NoPolicy is the flag with which a replica of Plain allows everything until LoadPolicy.
const NoPolicy = "--no-policy"

// LoadPolicy gives a replica of Plain its policy.
func LoadPolicy(ctx context.Context, podIP string) error { return post(ctx, podIP, "/load") }

// Blip makes the readinessProbe of a replica of Plain fail for some seconds.
func Blip(ctx context.Context, podIP string) error { return post(ctx, podIP, "/blip") }
