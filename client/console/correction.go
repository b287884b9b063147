package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
	"github.com/waqargo/waqar-go/outbox"
)

type correctionView struct {
	confirmation
	Write writeRow
	// Message is the server's explanation.
	Message string
	Errors  []fieldError
	Groups  []inputGroup
}

type fieldError struct {
	// InputName is empty if the form has no such field.
	InputName, Label, Message string
}

// inputGroup has the fields of one row of an array, or those outside any row.
type inputGroup struct {
	Legend, RemoveName string
	IsRemoved          bool
	Inputs             []input
}

type input struct {
	Name, Label, Value      string
	Options                 []option
	Errors                  []string
	IsReadOnly, IsMultiline bool
}

// correction is a rejected or cancelled write that is being edited.
type correction struct {
	*request
	detail  admin.Detail
	call    client.Call
	problem *client.Problem
	body    *node
}

func (q *request) loadCorrection() (*correction, error) {
	detail, err := q.loadWriteFor(outbox.ActionCorrect)
	if err != nil {
		return nil, err
	}
	call, err := admin.GetCall.Call(q.ctx, q.target, detail.Ref)
	if err != nil {
		return nil, err
	}
	c := &correction{q, detail, call, cmp.Or(detail.Bodies[0].Problem, &client.Problem{}), parseNode(nil, gjson.Parse(cmp.Or(string(call.Body), "{}")))}
	for _, f := range c.problem.Fields {
		c.body.addMissing(parseFieldPath(f.Field))
	}
	return c, nil
}

func (q *request) showCorrection() error {
	c, err := q.loadCorrection()
	if err != nil {
		return err
	}
	return c.showForm(nil, c.problem.Fields)
}

func (q *request) applyCorrection() error {
	c, err := q.loadCorrection()
	if err != nil {
		return err
	}
	body, isModified, invalid := c.readBody()
	switch {
	case invalid != nil:
		return c.showForm(&refusal{Key: "refusal.invalid"}, invalid)
	case !isModified:
		return c.showForm(&refusal{Key: "refusal.unmodified"}, c.problem.Fields)
	}
	c.call.Body = []byte(body)
	result, err := admin.CorrectWrite.Call(q.ctx, q.target, admin.Correction{Call: c.call, Decision: q.parseDecision()})
	switch {
	case len(result.InvalidFields) > 0:
		return c.showForm(&refusal{Key: "refusal.invalid"}, result.InvalidFields)
	case err == nil:
		return q.redirect(q.buildWriteURL("write", result.Write.Receipt, "done", "yes"))
	case !isRefusal(err):
		return err
	}
	return c.showForm(&refusal{"refusal.state", err.Error()}, c.problem.Fields)
}

var newlineNormalizer = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// enteredText returns the text of a leaf's input, or its stored text if the form lacks it. Browsers
// submit every line break as CRLF.
func (c *correction) enteredText(n *node) string {
	if name := n.path.inputName(); c.r.PostForm.Has(name) && n.ref() == "" {
		return newlineNormalizer.Replace(c.r.PostForm.Get(name))
	}
	return newlineNormalizer.Replace(n.text())
}

func removeInputName(n *node) string { return "remove/" + n.path.inputName() }

// readBody applies the form to the stored body. A value that the user did not edit keeps its bytes.
func (c *correction) readBody() (body string, isModified bool, invalid []client.FieldError) {
	body = c.body.encode(func(n *node) (raw string, isReplaced bool) {
		if c.r.PostForm.Has(removeInputName(n)) {
			isModified = true
			return "", true
		}
		if n.isContainer() || c.enteredText(n) == newlineNormalizer.Replace(n.text()) {
			return "", false
		}
		isModified = true
		raw, errorKey := encodeInput(n, c.enteredText(n))
		if errorKey != "" {
			invalid = append(invalid, client.FieldError{Field: strings.Join(n.path, "."), Message: c.locale.Text(errorKey)})
		}
		return raw, true
	})
	return body, isModified, invalid
}

// encodeInput returns text as JSON of the type that n has, or else the key of an error message.
func encodeInput(n *node, text string) (raw, errorKey string) {
	trimmed := strings.TrimSpace(text)
	isNumber := n.value.Type == gjson.Number || (n.value.Type == gjson.Null && slices.Contains([]string{"surah", "ayah", "mistakes"}, n.name()))
	switch {
	case trimmed == "":
		return "", ""
	case !utf8.ValidString(text), n.value.IsBool() && trimmed != "true" && trimmed != "false":
		return "", "refusal.invalid"
	case isNumber && (!gjson.Valid(trimmed) || gjson.Parse(trimmed).Type != gjson.Number):
		return "", "correct.number"
	case isNumber || n.value.IsBool():
		return trimmed, ""
	}
	return encodeString(text), ""
}

func (c *correction) showForm(refused *refusal, invalid []client.FieldError) error {
	view := correctionView{Write: c.newWriteRow(c.detail.Write), Message: c.problem.Message}
	view.confirmation = confirmation{Action: outbox.ActionCorrect, Decision: c.parseDecision(), Refusal: refused,
		SubmitURL: c.buildWriteURL("correct", c.detail.Receipt), BackURL: view.Write.URL}
	hasInput, messagesByInput := map[string]bool{}, map[string][]string{}
	for _, leaf := range c.body.listLeaves() {
		hasInput[leaf.path.inputName()] = true
	}
	for _, f := range invalid {
		path := parseFieldPath(f.Field)
		e := fieldError{Label: c.describePath(path), Message: f.Message}
		if hasInput[path.inputName()] {
			e.InputName = path.inputName()
			messagesByInput[e.InputName] = append(messagesByInput[e.InputName], f.Message)
		}
		view.Errors = append(view.Errors, e)
	}
	view.Groups = c.groupInputs(messagesByInput)
	p := page[correctionView]{template: "correct", Title: c.locale.Text("action.correct"), Tab: "list", Data: view}
	if refused != nil {
		p.status = http.StatusUnprocessableEntity
	}
	return render(c.request, p)
}

// groupInputs gives each row of a top-level array a group of its own, which can be removed.
func (c *correction) groupInputs(messagesByInput map[string][]string) []inputGroup {
	listInputs := func(parent *node, labelStart int) (inputs []input) {
		for _, leaf := range parent.listLeaves() {
			in := input{Name: leaf.path.inputName(), Label: c.describePath(leaf.path[min(labelStart, len(leaf.path)-1):]), Value: c.enteredText(leaf), IsReadOnly: leaf.ref() != ""}
			in.Errors, in.IsMultiline = messagesByInput[in.Name], strings.Contains(in.Value, "\n")
			if choices := listChoices(c.call.Op, leaf.name()); choices != nil {
				in.Options = c.listOptions("value.", choices, in.Value)
			}
			inputs = append(inputs, in)
		}
		return inputs
	}
	groups := []inputGroup{{}}
	for _, member := range c.body.children {
		if !member.value.IsArray() {
			groups[0].Inputs = append(groups[0].Inputs, listInputs(member, 0)...)
			continue
		}
		for _, row := range member.children {
			name := removeInputName(row)
			groups = append(groups, inputGroup{c.describePath(row.path), name, c.r.PostForm.Has(name), listInputs(row, len(row.path))})
		}
	}
	return groups
}
