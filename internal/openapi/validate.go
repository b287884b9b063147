package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Validation has three passes. annotate records which schemas can apply to each value; the library
// then validates the input with each ref replaced by a substitute id; findUndeclared finally
// reports the refs and members that no schema accounts for.

// maxValidationSteps bounds the pairs of schema and value. The library has no limit, and nested
// alternatives take exponential time. The densest body has about 500,000 values.
const maxValidationSteps = 2_000_000

// flags record what the schemas that can apply to a value say about it.
type flags uint16

const (
	flagDeclared      flags = 1 << iota // a member that a schema declares
	flagHasProperties                   // an object whose schema lists properties
	flagOpen                            // an object whose schema allows additional members
	flagUUID                            // a string in the uuid format
	flagInteger                         // a number whose schema has the integer type
	flagTextID                          // a ref where a string id is allowed
	flagIntegerID                       // a ref where an integer id is allowed
	flagNotID                           // a ref where a schema excludes ids
	flagInvalid                         // a value that has a violation

	flagsID = flagTextID | flagIntegerID
)

func (v *value) isIntegerID() bool { return v.flags&flagsID == flagIntegerID }

// validator holds the state of the validation of one body or parameter.
type validator struct {
	op             *Operation
	root           *value
	stepCount      int
	conditionDepth int      // the number of enclosing if, not and contains keywords
	ambiguousRefs  []*value // refs that may be strings or integers
	hasWaived      bool     // a library error was discarded
}

// validate adds the violations of root, the input named field, to b.problems.
func (b *builder) validate(compile lazySchema, root *value, field string) {
	schema, err := compile()
	if err != nil {
		b.problems.add(field, fmt.Sprintf("cannot be validated: its schema does not compile: %.300q", err.Error()))
		return
	}
	c := validator{op: b.op, root: root}
	c.annotate(schema, root, make([]*jsonschema.Schema, 0, 16))
	if c.stepCount > maxValidationSteps {
		b.problems.add(field, "cannot be validated: its schema allows too many combinations")
		return
	}
	violations := c.findViolations(schema)
	if len(violations) > 0 && len(c.ambiguousRefs) > 0 { // the alternative that applies may need integers
		for _, ref := range c.ambiguousRefs {
			ref.flags &^= flagTextID
		}
		violations = c.findViolations(schema)
	}
	for _, found := range violations {
		if found.missingPath == "" {
			found.value.flags |= flagInvalid
		}
	}
	violations = c.findUndeclared(violations, root)
	slices.SortFunc(violations, compareViolations) // the library iterates over maps
	violations = slices.Compact(violations)
	for _, found := range violations[:min(len(violations), maxProblems)] {
		path, _ := root.findPath(found.value)
		b.problems.add(fieldName(field, path+found.missingPath), found.message)
	}
}

func (c *validator) findViolations(schema *jsonschema.Schema) []violation {
	if err, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(c.toInstance(c.root))); failed {
		return c.explain(err, c.root)
	}
	return nil
}

// refPrefix starts the substitute for a ref. It is invalid UTF-8, so no parsed string has it.
const refPrefix = "\xff"

var refSeed = maphash.MakeSeed()

// toInstance converts v to the library's generic form. Equal refs get equal substitutes.
func (c *validator) toInstance(v *value) any {
	switch v.kind {
	case kindString:
		return v.text
	case kindBool:
		return v.text == "true"
	case kindNumber:
		return json.Number(v.boundedNumber())
	case kindRef:
		if v.flags&flagsID == flagsID {
			c.ambiguousRefs = append(c.ambiguousRefs, v)
		}
		if v.isIntegerID() {
			return maphash.String(refSeed, v.text)
		}
		return refPrefix + v.text
	case kindArray:
		items := make([]any, len(v.children))
		for i := range v.children {
			items[i] = c.toInstance(&v.children[i])
		}
		return items
	case kindObject:
		members := make(jsonObject, len(v.children))
		for i := range v.children {
			members[v.children[i].name] = c.toInstance(&v.children[i])
		}
		return members
	}
	return nil
}

// annotate sets the flags of v and its descendants from schema and all its alternatives. It visits
// every pair that the library can visit. stack holds the schemas being applied to v, to end cycles.
func (c *validator) annotate(schema *jsonschema.Schema, v *value, stack []*jsonschema.Schema) {
	if schema == nil || c.stepCount > maxValidationSteps || slices.Contains(stack, schema) {
		return
	}
	c.stepCount += 1 + len(stack)/8
	stack = append(stack, schema)
	c.annotate(schema.Ref, v, stack)
	for _, part := range schema.AllOf {
		c.annotate(part, v, stack)
	}
	for _, alternatives := range [][]*jsonschema.Schema{schema.AnyOf, schema.OneOf, {schema.Then, schema.Else}} {
		for _, alternative := range alternatives {
			before := v.flags
			c.annotate(alternative, v, stack)
			if v.flags&flagNotID != 0 {
				v.flags = before
			}
		}
	}
	c.countSteps(schema.If, v, stack)
	c.countSteps(schema.Not, v, stack)

	switch v.kind {
	case kindRef:
		c.setFlags(v, c.classifyRef(schema))
	case kindString:
		if hasFormat(schema, "uuid") {
			c.setFlags(v, flagUUID)
		}
	case kindNumber:
		if hasType(schema, integerType) {
			c.setFlags(v, flagInteger)
		}
	case kindArray:
		for i := range v.children {
			itemSchema := cmp.Or(schema.Items2020, schema.UnevaluatedItems)
			if i < len(schema.PrefixItems) {
				itemSchema = schema.PrefixItems[i]
			}
			c.annotate(itemSchema, &v.children[i], stack[len(stack):])
			c.countSteps(schema.Contains, &v.children[i], stack[len(stack):])
		}
	case kindObject:
		c.annotateObject(schema, v, stack)
	}
}

// countSteps charges for a schema that tests v and does not describe it, so it sets no flags.
func (c *validator) countSteps(schema *jsonschema.Schema, v *value, stack []*jsonschema.Schema) {
	c.conditionDepth++
	c.annotate(schema, v, stack)
	c.conditionDepth--
}

func (c *validator) setFlags(v *value, added flags) {
	if c.conditionDepth == 0 {
		v.flags |= added
	}
}

func (c *validator) annotateObject(schema *jsonschema.Schema, v *value, stack []*jsonschema.Schema) {
	if len(schema.Properties) > 0 && c.conditionDepth == 0 {
		c.setFlags(v, flagHasProperties)
		v.schemas = append(v.schemas, schema)
	}
	additional, _ := schema.AdditionalProperties.(*jsonschema.Schema)
	unevaluated := schema.UnevaluatedProperties
	if schema.AdditionalProperties == true || additional != nil || schema.PatternProperties != nil || unevaluated != nil {
		c.setFlags(v, flagOpen)
	}
	c.stepCount += len(v.children) * (1 + len(schema.PatternProperties)) / 8
	childStack := stack[len(stack):]
	for i := range v.children {
		member := &v.children[i]
		c.annotate(schema.DependentSchemas[member.name], v, stack)
		if schema.PropertyNames != nil {
			c.annotate(schema.PropertyNames, &value{kind: kindString}, childStack)
		}
		property, isDeclared := schema.Properties[member.name]
		c.annotate(property, member, childStack)
		for pattern, patternSchema := range schema.PatternProperties {
			if pattern.MatchString(member.name) {
				isDeclared = true
				c.annotate(patternSchema, member, childStack)
			}
		}
		if isDeclared {
			c.setFlags(member, flagDeclared)
		} else {
			c.annotate(cmp.Or(additional, unevaluated), member, childStack)
		}
	}
}

// classifyRef returns which ids schema allows. In the built-in document only UUIDs are ids.
func (c *validator) classifyRef(schema *jsonschema.Schema) flags {
	switch {
	case schema.Bool != nil && !*schema.Bool, schema.Enum != nil, schema.Const != nil,
		hasFormat(schema, "date"), hasFormat(schema, "date-time"):
		return flagNotID
	case hasFormat(schema, "uuid"):
		return flagTextID
	case schema.Types == nil || c.op.doc.isBuiltin:
		return 0
	case hasType(schema, stringType):
		return flagTextID
	case hasType(schema, integerType):
		return flagIntegerID
	}
	return flagNotID
}

var stringType, integerType = newTypes("string"), newTypes("integer")

func newTypes(name string) (types jsonschema.Types) {
	types.Add(name)
	return types
}

func hasType(schema *jsonschema.Schema, types jsonschema.Types) bool {
	return schema.Types != nil && *schema.Types&types != 0
}

func hasFormat(schema *jsonschema.Schema, name string) bool {
	return schema.Format != nil && schema.Format.Name == name
}

// findUndeclared appends the refs that are not ids, and the members that a closed operation rejects.
func (c *validator) findUndeclared(violations []violation, v *value) []violation {
	if v.flags&flagInvalid != 0 {
		return violations
	}
	if v.kind == kindRef && v.flags&flagsID == 0 {
		return append(violations, violation{value: v, message: misplacedRef})
	}
	isClosed := c.op.isClosed && v.flags&(flagHasProperties|flagOpen) == flagHasProperties
	for i := range v.children {
		child := &v.children[i]
		if isClosed && child.flags&flagDeclared == 0 {
			violations = append(violations, violation{value: child, message: unknownMember})
		} else {
			violations = c.findUndeclared(violations, child)
		}
	}
	return violations
}
