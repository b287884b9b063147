package openapi

import (
	"slices"
	"strconv"
	"strings"
)

const (
	maxProblems   = 20
	maxShownRunes = 40
)

// Problem is one error in a caller's input. It gives the field and the rule, never the value.
type Problem struct{ Field, Message string }

// Problems is the error for bad input. It holds the first 20 problems found.
type Problems []Problem

func (p Problems) Error() string {
	parts := make([]string, len(p))
	for i, problem := range p {
		parts[i] = problem.Field + ": " + problem.Message
	}
	return strings.Join(parts, "; ")
}

func (p *Problems) add(field, message string) {
	if problem := (Problem{field, message}); len(*p) < maxProblems && !slices.Contains(*p, problem) {
		*p = append(*p, problem)
	}
}

// printable makes a name from outside safe for a terminal or a log.
func printable(name string) string {
	runes := 0
	for i := range name {
		runes++
		if runes > maxShownRunes {
			name = name[:i] + "..."
			break
		}
	}
	quoted := strconv.Quote(name)
	if name == "" {
		return quoted
	}
	return quoted[1 : len(quoted)-1]
}

// fieldName appends a path such as ".records[3]" to root. A body's members have no root.
func fieldName(root, path string) string {
	if root == "body" && strings.HasPrefix(path, ".") {
		return path[1:]
	}
	return root + path
}

func memberPath(name string) string { return "." + printable(name) }

func indexPath(i int) string { return "[" + strconv.Itoa(i) + "]" }
