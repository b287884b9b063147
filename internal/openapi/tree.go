package openapi

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxDocumentDepth = 200
	maxAliasedNodes  = 250_000
	stringTag        = "!!str"

	// maxSeparators bounds the tree before it is built: every value needs one of the separators, and
	// the parser allocates about 200 bytes for each value.
	maxSeparators = 1_000_000
	separators    = ",:-?[{"
)

var errTooDeep = fmt.Errorf("it is nested more than %d deep, or a YAML alias contains itself", maxDocumentDepth)

// parseTree returns the document as a tree without aliases, of bounded size and depth. The library
// decodes from that tree, and by itself would expand aliases without limit.
func parseTree(text []byte) (*yaml.Node, error) {
	separatorCount := 0
	for _, separator := range []byte(separators) {
		separatorCount += bytes.Count(text, []byte{separator})
	}
	if separatorCount > maxSeparators {
		return nil, fmt.Errorf("it has too many values: more than %d of the separators %q", maxSeparators, separators)
	}
	// Not all JSON is YAML to this parser: an escaped emoji is not.
	if lenient := jsontext.AllowDuplicateNames(true); jsontext.Value(text).IsValid(lenient) {
		reader := jsonReader{decoder: jsontext.NewDecoder(bytes.NewBuffer(text), lenient), text: text, line: 1}
		return reader.readNode()
	}
	var file yaml.Node
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	if len(file.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	budget := maxAliasedNodes
	return expandAliases(file.Content[0], 0, false, &budget)
}

type jsonReader struct {
	decoder *jsontext.Decoder
	text    []byte
	line    int
}

var jsonTags = map[jsontext.Kind]string{
	'{': "!!map", '[': "!!seq", '"': stringTag, '0': "!!int", 't': "!!bool", 'f': "!!bool", 'n': "!!null",
}

func (r *jsonReader) readToken() (jsontext.Token, error) {
	start := r.decoder.InputOffset()
	token, err := r.decoder.ReadToken()
	r.line += bytes.Count(r.text[start:r.decoder.InputOffset()], []byte("\n"))
	return token, err
}

func (r *jsonReader) readNode() (*yaml.Node, error) {
	if r.decoder.StackDepth() > maxDocumentDepth {
		return nil, errTooDeep
	}
	token, err := r.readToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: jsonTags[token.Kind()], Line: r.line}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind = yaml.SequenceNode
	default:
		node.Value = token.String()
		if token.Kind() == '0' && !fitsInt64(node.Value) {
			node.Tag = "!!float"
		}
		return node, nil
	}
	for r.decoder.PeekKind() != '}' && r.decoder.PeekKind() != ']' {
		child, err := r.readNode()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.readToken()
	return node, err
}

func fitsInt64(number string) bool {
	_, err := strconv.ParseInt(number, 10, 64)
	return err == nil
}

// expandAliases replaces aliases with copies, and gives scalars the types they would have in JSON.
func expandAliases(node *yaml.Node, depth int, aliased bool, budget *int) (*yaml.Node, error) {
	if depth > maxDocumentDepth {
		return nil, errTooDeep
	}
	if node.Kind == yaml.AliasNode {
		return expandAliases(node.Alias, depth+1, true, budget)
	}
	if aliased {
		*budget--
		if *budget < 0 {
			return nil, fmt.Errorf("its YAML aliases expand to more than %d values", maxAliasedNodes)
		}
		node = new(*node)
		node.Content = slices.Clone(node.Content)
	}
	for i, child := range node.Content {
		expanded, err := expandAliases(child, depth+1, aliased, budget)
		if err != nil {
			return nil, err
		}
		node.Content[i] = expanded
	}
	if node.Kind == yaml.ScalarNode && (node.Tag == "!!timestamp" || !strings.HasPrefix(node.Tag, "!!")) {
		node.Tag = stringTag
	}
	for key := range entries(node) {
		if key.Kind == yaml.ScalarNode && key.Value != "<<" {
			key.Tag = stringTag
		}
	}
	return node, nil
}

func entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

// dropProse removes documentation keywords, so that a bad example or an unquoted version number
// cannot stop a load.
func dropProse(node *yaml.Node, keysAreNames bool) {
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			dropProse(item, keysAreNames)
		}
		return
	}
	kept := node.Content[:0]
	for key, value := range entries(node) {
		switch name := key.Value; {
		case name == "<<":
			dropProse(value, keysAreNames)
		case keysAreNames:
			dropProse(value, false)
		case prose[name]:
			continue
		case name != "enum" && name != "const" && name != "security":
			dropProse(value, value.Kind == yaml.MappingNode && keyedByName[name])
		}
		kept = append(kept, key, value)
	}
	node.Content = kept
}

// wrapRefsWithDefs moves a $ref that has a $defs sibling into allOf, which is equivalent. The
// library cannot resolve a pointer into the siblings of a $ref.
func wrapRefsWithDefs(node *yaml.Node) {
	indexes := map[string]int{}
	for i, child := range node.Content {
		wrapRefsWithDefs(child)
		if node.Kind == yaml.MappingNode && i%2 == 0 && (child.Value == "$ref" || child.Value == "$defs" || child.Value == "allOf") {
			indexes[child.Value] = i + 1
		}
	}
	ref, allOf := indexes["$ref"], indexes["allOf"]
	if ref == 0 || indexes["$defs"] == 0 || node.Content[ref].Kind != yaml.ScalarNode {
		return
	}
	part := &yaml.Node{Kind: yaml.MappingNode, Content: slices.Clone(node.Content[ref-1 : ref+1])}
	if allOf == 0 {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "allOf"}, &yaml.Node{Kind: yaml.SequenceNode})
		allOf = len(node.Content) - 1
	}
	node.Content[allOf].Content = append(node.Content[allOf].Content, part)
	node.Content = slices.Delete(node.Content, ref-1, ref+1)
}

var prose = map[string]bool{
	"example": true, "examples": true, "info": true, "title": true, "summary": true, "description": true, "externalDocs": true,
}

// keyedByName lists the keywords whose keys the author chooses, and may choose to be "example".
var keyedByName = map[string]bool{
	"properties": true, "patternProperties": true, "dependentSchemas": true, "dependentRequired": true,
	"$defs": true, "definitions": true, "mapping": true, "schemas": true, "parameters": true, "headers": true,
	"responses": true, "requestBodies": true, "securitySchemes": true, "pathItems": true, "variables": true,
	"callbacks": true, "links": true,
}
