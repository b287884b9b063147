package openapi

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-openapi/jsonpointer"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxSubschemas bounds one schema with its $ref targets. Compilation is quadratic in that count.
const maxSubschemas = 10_000

// jsonObject is an object of the document, in the generic form that the compiler takes. Schemas are
// compiled from this form because the typed model loses keywords such as `const: null`.
type jsonObject = map[string]any

func asObject(node any) jsonObject {
	object, _ := node.(jsonObject)
	return object
}

func asArray(node any) []any {
	array, _ := node.([]any)
	return array
}

// resolveRef returns the target of object's $ref, or nil if it has none.
func (d *Document) resolveRef(object jsonObject) any {
	ref, _ := object["$ref"].(string)
	fragment, _ := url.PathUnescape(ref)
	pointer, err := jsonpointer.New(strings.TrimPrefix(fragment, "#"))
	if ref == "" || err != nil {
		return nil
	}
	target, _, _ := pointer.Get(d.source)
	return target
}

// dereference returns the node at the end of a chain of $refs, or nil if the chain is a cycle.
func (d *Document) dereference(node any) any {
	for range maxDocumentDepth {
		if asObject(node)["$ref"] == nil {
			return node
		}
		node = d.resolveRef(asObject(node))
	}
	return nil
}

// lookup descends from node through keys, following $refs. It returns nil if a key is missing.
func (d *Document) lookup(node any, keys ...string) any {
	for _, key := range keys {
		object := asObject(node)
		for hops := 0; object != nil && object[key] == nil && hops < maxDocumentDepth; hops++ {
			object = asObject(d.resolveRef(object))
		}
		node = object[key]
	}
	return node
}

// lazySchema compiles a schema on first use, so that loading does not pay for unused operations.
type lazySchema func() (*jsonschema.Schema, error)

func (d *Document) newLazySchema(node any) lazySchema {
	return sync.OnceValues(func() (*jsonschema.Schema, error) {
		t := translator{doc: d, definitions: jsonObject{}, names: map[string]string{}}
		root := t.translateInline(node)
		if t.err != nil {
			return nil, t.err
		}
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(jsonschema.Draft2020)
		compiler.UseRegexpEngine(compilePattern)
		compiler.AssertFormat()
		for name, validate := range formats {
			compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: validate})
		}
		const location = "urn:openapi:schema"
		t.definitions["root"] = root
		if err := compiler.AddResource(location, jsonObject{"$defs": t.definitions}); err != nil {
			return nil, err
		}
		return compiler.Compile(location + "#/$defs/root")
	})
}

// translator converts an OpenAPI 3.0 or 3.1 schema to self-contained JSON Schema 2020-12. It copies
// known keywords only and rewrites every $ref, so the compiler never loads a file or a URL.
type translator struct {
	doc            *Document
	definitions    jsonObject        // the translated $ref targets
	names          map[string]string // the key in definitions for each $ref
	subschemaCount int
	err            error
}

func (t *translator) translate(node any) any {
	t.subschemaCount++
	if t.subschemaCount > maxSubschemas {
		t.err = fmt.Errorf("it has more than %d subschemas", maxSubschemas)
	}
	source := asObject(node)
	if source == nil || t.err != nil {
		return node != false
	}
	if source["$ref"] != nil && !t.doc.appliesRefSiblings {
		return jsonObject{"$ref": t.translateRef(source)}
	}
	schema := jsonObject{}
	for keyword, argument := range source {
		if argument != nil || keyword == "const" {
			t.translateKeyword(schema, source, keyword, argument)
		}
	}
	for exclusive, inclusive := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if _, isFlag := source[exclusive].(bool); isFlag { // the 3.0 form
			delete(schema, exclusive)
		}
		if source[exclusive] == true && source[inclusive] != nil {
			schema[exclusive] = source[inclusive]
			delete(schema, inclusive)
		}
	}
	if names := schema["propertyNames"]; names != nil { // see explain
		delete(schema, "propertyNames")
		appendAllOf(schema, jsonObject{"propertyNames": names})
	}
	applyDiscriminator(schema, source, "anyOf")
	applyDiscriminator(schema, source, "oneOf")
	if source["nullable"] == true { // documents rely on this even where 3.0.3 requires null in the enum
		return jsonObject{"if": jsonObject{"type": "null"}, "else": schema}
	}
	return schema
}

// translateInline replaces a bare $ref with its target, which saves the library one step for each
// value. It applies to the first subschemas only, which ends recursion.
func (t *translator) translateInline(node any) any {
	source := asObject(node)
	target := t.doc.resolveRef(source)
	if len(source) == 1 && target != nil && t.subschemaCount < maxSubschemas/100 {
		node = target
	}
	return t.translate(node)
}

func (t *translator) translateKeyword(schema, source jsonObject, keyword string, argument any) {
	switch keyword {
	case "$ref":
		schema[keyword] = t.translateRef(source)
	case "const", "enum", "multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
		"minLength", "maxLength", "pattern", "minItems", "maxItems", "uniqueItems", "minContains", "maxContains",
		"minProperties", "maxProperties", "dependentRequired", "readOnly":
		schema[keyword] = argument
	case "type", "required": // the metaschema forbids duplicates, which published documents have
		schema[keyword] = argument
		if list, isList := argument.([]any); isList {
			schema[keyword] = removeDuplicates(list)
		}
	case "format":
		if name, _ := argument.(string); formats[name] != nil {
			schema[keyword] = name
		}
	case "not", "if", "then", "else", "items", "contains", "unevaluatedItems",
		"additionalProperties", "unevaluatedProperties", "propertyNames":
		schema[keyword] = t.translateInline(argument)
	case "allOf", "anyOf", "oneOf", "prefixItems":
		for _, item := range asArray(argument) {
			schema[keyword] = append(asArray(schema[keyword]), t.translate(item))
		}
	case "properties", "patternProperties", "dependentSchemas":
		subschemas := jsonObject{}
		for name, subschema := range asObject(argument) {
			switch {
			case keyword == "properties" && t.isReadOnly(subschema):
				subschemas[name] = jsonObject{"readOnly": true, "format": formatReadOnly}
			case keyword == "patternProperties" && !isSupportedPattern(name):
				subschemas[name] = true
			default:
				subschemas[name] = t.translateInline(subschema)
			}
		}
		schema[keyword] = subschemas
	}
}

func (t *translator) isReadOnly(node any) bool {
	if !t.doc.appliesRefSiblings {
		node = t.doc.dereference(node)
	}
	return t.doc.lookup(node, "readOnly") == true
}

func (t *translator) translateRef(source jsonObject) string {
	ref := fmt.Sprint(source["$ref"])
	if t.names[ref] == "" {
		t.names[ref] = strconv.Itoa(len(t.names))
		if t.doc.dereference(source) == nil {
			t.err = fmt.Errorf("$ref %q has no target", ref)
		}
		t.definitions[t.names[ref]] = t.translate(t.doc.resolveRef(source))
	}
	return "#/$defs/" + t.names[ref]
}

func removeDuplicates(list []any) []any {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(list), func(item any) bool {
		isDuplicate := seen[fmt.Sprint(item)]
		seen[fmt.Sprint(item)] = true
		return isDuplicate
	})
}

func appendAllOf(schema, part jsonObject) { schema["allOf"] = append(asArray(schema["allOf"]), part) }

// applyDiscriminator rewrites the anyOf or oneOf named by keyword, so that a value whose
// discriminator selects an alternative is validated against that alternative only.
func applyDiscriminator(schema, source jsonObject, keyword string) {
	discriminator := asObject(source["discriminator"])
	property, _ := discriminator["propertyName"].(string)
	alternatives := asArray(schema[keyword])
	if property == "" || alternatives == nil {
		return
	}
	hasTag := func(tags []any) jsonObject {
		return jsonObject{"type": "object", "required": []any{property}, "properties": jsonObject{property: jsonObject{"enum": tags}}}
	}
	mapping := asObject(discriminator["mapping"])
	allTags := []any{}
	for i, alternative := range asArray(source[keyword]) {
		ref, isRef := asObject(alternative)["$ref"].(string)
		if !isRef {
			continue
		}
		name, tags := path.Base(ref), []any{}
		if mapping[name] == nil {
			tags = append(tags, name)
		}
		for tag, target := range mapping {
			if path.Base(fmt.Sprint(target)) == name {
				tags = append(tags, tag)
			}
		}
		allTags = append(allTags, tags...)
		appendAllOf(schema, jsonObject{"if": hasTag(tags), "then": alternatives[i]})
	}
	delete(schema, keyword)
	appendAllOf(schema, jsonObject{"if": hasTag(allTags), "else": jsonObject{keyword: alternatives}})
}
