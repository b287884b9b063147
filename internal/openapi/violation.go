package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	keyword "github.com/santhosh-tekuri/jsonschema/v6/kind"
)

const (
	maxListedValues = 30

	unknownMember = "is not a known field"
	isRequired    = "is required"
	misplacedRef  = "is not an id, so it cannot be a ref"
)

// violation is a broken rule. Messages are ours, because the library's quote the submitted value.
type violation struct {
	value       *value
	missingPath string // the path from value to a required member that it lacks
	message     string
	isWrongType bool
}

func compareViolations(a, b violation) int {
	return cmp.Or(cmp.Compare(a.value.offset, b.value.offset), cmp.Compare(a.missingPath, b.missingPath), cmp.Compare(a.message, b.message))
}

// explain converts the library's error tree to violations. It waives errors that are caused by a
// ref's substitute or by a missing read-only member. parent is the value of the enclosing error.
func (c *validator) explain(err *jsonschema.ValidationError, parent *value) []violation {
	v := c.root.findDescendant(err.InstanceLocation)
	var found []violation
	switch rule := err.ErrorKind.(type) {
	case *keyword.Schema, *keyword.Group, *keyword.Reference, *keyword.AllOf:
		for _, cause := range err.Causes {
			found = append(found, c.explain(cause, v)...)
		}
		return found
	case *keyword.AnyOf, *keyword.OneOf:
		found = c.explainAlternatives(err.Causes, v)
	case *keyword.Required:
		found = listMissing(v, rule.Missing)
	case *keyword.DependentRequired:
		found = listMissing(v, rule.Missing)
	case *keyword.AdditionalProperties:
		for _, name := range rule.Properties {
			found = append(found, violation{value: v.member(name), message: unknownMember})
		}
	case *keyword.PropertyNames:
		// The library reuses the memory of this error's location, so translate gives it an enclosing allOf.
		return []violation{{value: parent.member(rule.Property), message: "has a name that is not allowed"}}
	case *keyword.UniqueItems:
		return []violation{{value: &v.children[rule.Duplicates[1]], message: "repeats an earlier item"}}
	case *keyword.FalseSchema:
		// A waived error makes the library treat the members of its subschema as unevaluated.
		if !c.hasWaived || v.flags&flagDeclared == 0 || !strings.HasSuffix(err.SchemaURL, "/unevaluatedProperties") {
			return []violation{{value: v, message: "is not allowed"}}
		}
	case *keyword.RefCycle: // a schema that includes itself adds no rule
	default:
		_, isWrongType := rule.(*keyword.Type)
		if v.kind != kindRef {
			return []violation{{value: v, message: describeRule(rule), isWrongType: isWrongType}}
		}
		if excludesIDs(rule) {
			return []violation{{value: v, message: misplacedRef, isWrongType: isWrongType}}
		}
	}
	c.hasWaived = c.hasWaived || len(found) == 0
	return found
}

// explainAlternatives reports the violations of the only alternative with v's type, if there is one.
func (c *validator) explainAlternatives(failures []*jsonschema.ValidationError, v *value) []violation {
	if len(failures) == 0 { // several alternatives of a oneOf match
		if v.containsRef() { // the real id may match only one
			return nil
		}
		return []violation{{value: v, message: "must match only one of the schemas that the document allows"}}
	}
	var candidates [][]violation
	for _, failure := range failures {
		found := c.explain(failure, v)
		if len(found) == 0 {
			return nil
		}
		if !found[0].isWrongType || found[0].value != v {
			candidates = append(candidates, found)
		}
	}
	if len(candidates) == 1 {
		return candidates[0]
	}
	message := fmt.Sprintf("must match one of the %d schemas that the document allows", len(failures))
	return []violation{{value: v, message: message, isWrongType: len(candidates) == 0}}
}

// listMissing skips read-only members, which OpenAPI requires in responses only.
func listMissing(object *value, names []string) (found []violation) {
	for _, name := range names {
		isReadOnly := slices.ContainsFunc(object.schemas, func(schema *jsonschema.Schema) bool {
			property := schema.Properties[name]
			return property != nil && (property.ReadOnly || slices.ContainsFunc(property.AllOf, func(part *jsonschema.Schema) bool {
				return cmp.Or(part.Ref, part).ReadOnly
			}))
		})
		if !isReadOnly {
			found = append(found, violation{value: object, missingPath: memberPath(name), message: isRequired})
		}
	}
	return found
}

// excludesIDs reports whether rule rejects every id. Other rules depend on an id that is not known yet.
func excludesIDs(rule jsonschema.ErrorKind) bool {
	switch rule := rule.(type) {
	case *keyword.Type, *keyword.Enum, *keyword.Const:
		return true
	case *keyword.Format:
		return !strings.HasPrefix(rule.Want, "int")
	}
	return false
}

func describeRule(rule jsonschema.ErrorKind) string {
	switch rule := rule.(type) {
	case *keyword.Type:
		if rule.Got == "null" {
			return "must not be null"
		}
		return "must be of type " + strings.Join(rule.Want, " or ")
	case *keyword.Enum:
		return "must be one of " + listValues(rule.Want)
	case *keyword.Const:
		return "must be " + listValues([]any{rule.Want})
	case *keyword.Format:
		return rule.Err.Error()
	case *keyword.Pattern:
		return fmt.Sprintf("must match the pattern %.200q", rule.Want) + describeConfusable(rule.Got)
	case *keyword.MinLength:
		return describeMinCount(rule.Want, "characters")
	case *keyword.MinItems:
		return describeMinCount(rule.Want, "items")
	case *keyword.MinProperties:
		return describeMinCount(rule.Want, "members")
	case *keyword.MaxLength:
		return fmt.Sprintf("must have at most %d characters", rule.Want)
	case *keyword.MaxItems:
		return fmt.Sprintf("must have at most %d items", rule.Want)
	case *keyword.MaxProperties:
		return fmt.Sprintf("must have at most %d members", rule.Want)
	case *keyword.Minimum:
		return "must be at least " + formatLimit(rule.Want)
	case *keyword.Maximum:
		return "must be at most " + formatLimit(rule.Want)
	case *keyword.ExclusiveMinimum:
		return "must be more than " + formatLimit(rule.Want)
	case *keyword.ExclusiveMaximum:
		return "must be less than " + formatLimit(rule.Want)
	case *keyword.MultipleOf:
		return "must be a multiple of " + formatLimit(rule.Want)
	case *keyword.Not:
		return "matches a schema that the document forbids"
	}
	return fmt.Sprintf("does not satisfy the %q keyword of its schema", strings.Join(rule.KeywordPath(), "/"))
}

func describeMinCount(minimum int, unit string) string {
	if minimum == 1 {
		return "must not be empty"
	}
	return "must have at least " + strconv.Itoa(minimum) + " " + unit
}

func formatLimit(limit *big.Rat) string {
	precision, _ := limit.FloatPrec()
	return limit.FloatString(precision)
}

func listValues(values []any) string {
	var listed []string
	for _, allowed := range values[:min(len(values), maxListedValues)] {
		text, _ := json.Marshal(allowed) // the compiler has accepted it as JSON
		listed = append(listed, string(text))
	}
	list := strings.Join(listed, ", ")
	if rest := len(values) - len(listed); rest > 0 {
		list += fmt.Sprintf(" and %d more", rest)
	}
	return list
}
