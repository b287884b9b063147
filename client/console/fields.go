package console

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// fieldPath is the member names and array indexes that lead to a value in a body.
type fieldPath []string

// parseFieldPath accepts the forms that servers use: records[3].status, records.3.status and /records/3/status.
func parseFieldPath(text string) fieldPath {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("./[]", r) })
}

// inputName is unique for each path, and safe as an element's id.
func (p fieldPath) inputName() string {
	name := "body"
	for _, segment := range p {
		name += "/" + url.QueryEscape(segment)
	}
	return name
}

// describePath names a field in plain words, and counts rows from 1.
func (q *request) describePath(path fieldPath) string {
	var words []string
	for _, segment := range path {
		if index, err := strconv.Atoi(segment); err == nil && words != nil {
			words[len(words)-1] += " " + q.locale.Number(index+1)
			continue
		}
		words = append(words, q.locale.TextOr("field."+segment, segment))
	}
	return strings.Join(words, " · ")
}

// node is a JSON value that keeps the order of its members and the bytes of its scalars.
type node struct {
	path     fieldPath
	value    gjson.Result
	children []*node
}

func parseNode(path fieldPath, value gjson.Result) *node {
	n := &node{path: path, value: value}
	if n.isContainer() {
		value.ForEach(func(key, child gjson.Result) bool {
			n.addChild(key.String(), child)
			return true
		})
	}
	return n
}

func (n *node) addChild(name string, value gjson.Result) {
	n.children = append(n.children, parseNode(append(slices.Clip(n.path), name), value))
}

func (n *node) name() string {
	if len(n.path) == 0 {
		return ""
	}
	return n.path[len(n.path)-1]
}

// ref returns the ref of a placeholder for an id that is not known yet, or "".
func (n *node) ref() string {
	if !n.value.IsObject() {
		return ""
	}
	return n.value.Get(`\@ref`).Str
}

func (n *node) isContainer() bool { return n.value.Type == gjson.JSON && n.ref() == "" }

// text returns a leaf's value as a user would type it.
func (n *node) text() string {
	if n.value.Type == gjson.JSON {
		return n.ref()
	}
	return n.value.String()
}

func (n *node) listLeaves() (leaves []*node) {
	if !n.isContainer() {
		return []*node{n}
	}
	for _, child := range n.children {
		leaves = append(leaves, child.listLeaves()...)
	}
	return leaves
}

// addMissing adds an absent member at path, if its parent is an object that lacks it.
func (n *node) addMissing(path fieldPath) {
	if len(path) == 0 {
		return
	}
	index := slices.IndexFunc(n.children, func(child *node) bool { return child.name() == path[0] })
	switch {
	case index >= 0:
		n.children[index].addMissing(path[1:])
	case len(path) == 1 && n.isContainer() && n.value.IsObject():
		n.addChild(path[0], gjson.Result{})
	}
}

// encode returns the value as JSON. edit returns a node's replacement, which is "" to omit the node,
// or false to keep it.
func (n *node) encode(edit func(*node) (raw string, isReplaced bool)) string {
	if raw, isReplaced := edit(n); isReplaced {
		return raw
	}
	if !n.isContainer() {
		return n.value.Raw
	}
	var members []string
	for _, child := range n.children {
		switch raw := child.encode(edit); {
		case raw == "":
		case n.value.IsArray():
			members = append(members, raw)
		default:
			members = append(members, encodeString(child.name())+":"+raw)
		}
	}
	if n.value.IsArray() {
		return "[" + strings.Join(members, ",") + "]"
	}
	return "{" + strings.Join(members, ",") + "}"
}

func encodeString(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}

// listChoices returns the values of one of Waqar's enums, or nil for another field.
func listChoices(operation, member string) []string {
	switch operation + "." + member {
	case "createStudent.gender", "updateStudent.gender":
		return []string{"male", "female"}
	case "createStudent.status", "updateStudent.status":
		return []string{"active", "inactive", "graduated"}
	case "putAttendance.status":
		return []string{"present", "absent", "late", "excused"}
	case "createRecitation.type":
		return []string{"memorization", "review", "test"}
	case "createRecitation.evaluation":
		return []string{"excellent", "very_good", "good", "acceptable", "repeat"}
	}
	return nil
}

// describeValue translates an enum's value, and returns any other value as it is.
func (q *request) describeValue(operation string, n *node) string {
	if n.name() == "status" || listChoices(operation, n.name()) != nil {
		return q.locale.TextOr("value."+n.text(), n.text())
	}
	return n.text()
}
