package openapi

import (
	"fmt"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The library walks a target again for every $ref to it, and searches the chain of $refs that it is
// resolving. The YAML decoder compares every pair of keys in a mapping. All three costs are
// quadratic, so all are bounded.
const (
	maxRefs        = 50_000
	maxWalkedNodes = 10_000_000
	maxMappingKeys = 10_000 // in one mapping; the squared sizes of all mappings share this budget

	// componentDepth is the number of tokens in #/components/schemas/Name.
	componentDepth = 3
)

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

type costCounter struct {
	sizes    map[string]int // nodes under each pointer, down to componentDepth
	refs     []string
	keyPairs int64
}

func checkLoadCost(root *yaml.Node) error {
	counter := costCounter{sizes: map[string]int{}}
	counter.countNodes(root, "#", 0)
	if counter.keyPairs > maxMappingKeys*maxMappingKeys {
		return fmt.Errorf("the OpenAPI document's mappings are too large: together they may cost as much as one mapping of %d keys", maxMappingKeys)
	}
	if len(counter.refs) > maxRefs {
		return fmt.Errorf("the OpenAPI document has more than %d $refs", maxRefs)
	}
	walked := 0
	for _, ref := range counter.refs {
		ref, _ = url.PathUnescape(ref) // the library refuses one that cannot be read
		tokens := strings.Split(ref, "/")
		walked += counter.sizes[strings.Join(tokens[:min(len(tokens), 1+componentDepth)], "/")]
		if walked > maxWalkedNodes {
			return fmt.Errorf("the OpenAPI document's $refs lead to more than %d values in all", maxWalkedNodes)
		}
	}
	return nil
}

func (c *costCounter) countNodes(node *yaml.Node, pointer string, depth int) int {
	size := 1
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			size += c.countNodes(item, "", componentDepth+1)
		}
	}
	for key, value := range entries(node) {
		c.keyPairs += int64(len(node.Content) / 2)
		if key.Value == "$ref" {
			c.refs = append(c.refs, value.Value)
		}
		childPointer := ""
		if depth < componentDepth {
			childPointer = pointer + "/" + pointerEscaper.Replace(key.Value)
		}
		size += c.countNodes(value, childPointer, depth+1)
	}
	if pointer != "" {
		c.sizes[pointer] = size
	}
	return size
}
