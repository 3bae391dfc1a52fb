package picker

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/version"
)

// The versions at which the picker's config changed. docs/engines.md has the facts behind each edit.
var (
	v07 = version.MajorMinor(0, 7)
	v08 = version.MajorMinor(0, 8)
	v09 = version.MajorMinor(0, 9)
	v10 = version.MajorMinor(0, 10)
)

const (
	oldHandler    = "pd-profile-handler"
	newHandler    = "disagg-profile-handler"
	alwaysDecider = "always-disagg-pd-decider"
	prefixDecider = "prefix-based-pd-decider"
	prefixScorer  = "prefix-cache-scorer"
	producerKey   = "prefixMatchInfoProducerName"

	// charactersPerToken is how the picker estimates a prompt's tokens.
	charactersPerToken = 4
)

// upgrade rewrites a config that was written for another version of the picker, so that version v starts with it.
func (c config) upgrade(v *version.Version) {
	if v.LessThan(v09) && c["apiVersion"] == "llm-d.ai/v1alpha1" {
		c["apiVersion"] = "inference.networking.x-k8s.io/v1alpha1"
	}
	c.rename("prefill-header-handler", "disagg-headers-handler")
	for _, handler := range slices.Concat(c.plugins(oldHandler), c.plugins(newHandler)) {
		c.upgradeHandler(handler)
	}
	c.rename(oldHandler, newHandler)
	for _, plugin := range c.list("plugins") {
		delete(plugin.get("parameters"), "hashBlockSize")
	}
	scorers := c.plugins(prefixScorer)
	for _, scorer := range scorers {
		parameters := scorer.get("parameters")
		parameters.fill("blockSizeTokens", parameters.take("blockSize"))
		if v.AtLeast(v09) {
			c.moveToProducer(scorer, len(scorers) > 1)
		}
	}
}

// upgradeHandler gives a handler the present form of its parameters. The picker refuses a mix of the two forms.
func (c config) upgradeHandler(handler config) {
	parameters := handler.ensure("parameters")
	name, threshold := parameters.take("deciderPluginName"), parameters.take("threshold")
	for _, stage := range []string{"prefill", "encode"} {
		if given := parameters.take(stage + "DeciderPluginName"); given != nil {
			parameters.ensure("deciders").fill(stage, given)
		}
	}
	if parameters["deciders"] == nil {
		if name == nil {
			name = c.deciderFor(threshold, handler["type"] == oldHandler)
		}
		if name != nil {
			parameters.ensure("deciders")["prefill"] = name
		}
	}
	for _, profile := range []string{"prefill", "decode", "encode"} {
		if given := parameters.take(profile + "Profile"); given != nil {
			parameters.ensure("profiles").fill(profile, given)
		}
	}
	for _, gone := range []string{"prefixPluginType", "prefixPluginName", "primaryPort"} {
		delete(parameters, gone)
	}
	if len(parameters) == 0 {
		delete(handler, "parameters")
	}
}

// deciderFor declares the decider that splits requests as a threshold of characters did, and returns its name.
// The old handler always split if it had none, and the new one never does.
func (c config) deciderFor(threshold any, isOld bool) any {
	characters, _ := strconv.ParseFloat(fmt.Sprint(threshold), 64)
	declared := len(c.plugins(prefixDecider)) > 0
	switch {
	case characters > 0 || (threshold == nil && isOld && declared):
		decider := c.declare(prefixDecider, oldHandler, newHandler)
		if !declared {
			decider.ensure("parameters")["nonCachedTokens"] = math.Ceil(characters / charactersPerToken)
		}
		return decider.name()
	case threshold != nil || isOld:
		return c.declare(alwaysDecider, oldHandler, newHandler).name()
	}
	return nil
}

// moveToProducer gives a prefix scorer's parameters to the plugin that has had them since 0.9. One
// of several scorers gets a producer of its own.
func (c config) moveToProducer(scorer config, several bool) {
	const producerType = "approx-prefix-cache-producer"
	parameters, moved := scorer.get("parameters"), config{}
	for _, key := range []string{"autoTune", "blockSizeTokens", "maxPrefixBlocksToMatch", "maxPrefixTokensToMatch", "lruCapacityPerServer"} {
		moved.fill(key, parameters.take(key))
	}
	if len(moved) > 0 && several && parameters[producerKey] == nil {
		parameters[producerKey] = fmt.Sprint(scorer.name(), "-producer")
		c.insert(config{"type": producerType, "name": parameters[producerKey], "parameters": map[string]any(moved)}, prefixScorer)
		return
	}
	for key, value := range moved {
		c.declare(producerType, prefixScorer).ensure("parameters").fill(key, value)
	}
	if len(parameters) == 0 {
		delete(scorer, "parameters")
	}
}
