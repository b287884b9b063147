package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waqargo/waqar-go/client"
)

// browser is a headless Chromium with an empty profile.
type browser struct {
	*testEnv
	ctx context.Context
}

func startBrowser(t *testing.T) *browser {
	executable, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("WAQAR_REQUIRE_BROWSER") == "" {
		t.Skip("chromium is not on PATH")
	}
	requireNoError(t, err)
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(executable), chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")}
	for _, name := range []string{"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(name, true))
	}
	env := newTestEnv(t)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return &browser{env, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	requireNoError(b, chromedp.Do(b.ctx, steps...))
}

// navigate runs steps that load another page, and checks its status.
func (b *browser) navigate(status int64, steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	requireNoError(b, err)
	requireEqual(b, "status of "+response.URL, response.Status, status)
}

func (b *browser) evaluate(expression string) string {
	b.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	requireNoError(b, err)
	return result
}

// follow clicks the first element that matches selector, on a page that has no horizontal overflow.
func (b *browser) follow(selector string) {
	b.Helper()
	requireEqual(b, "overflow", b.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"), "false")
	requireEqual(b, "presence of "+selector, b.evaluate(fmt.Sprintf("document.querySelector(%q) !== null", selector)), "true")
	b.navigate(200, chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) requireText(selector, expected string) {
	b.Helper()
	if actual := b.evaluate(fmt.Sprintf("document.querySelector(%q)?.textContent", selector)); !strings.Contains(actual, expected) {
		b.Fatalf("the text of %s is %q, expected it to contain %q", selector, actual, expected)
	}
}

func (b *browser) signIn(user, language string) {
	b.Helper()
	b.navigate(200, chromedp.Navigate(b.server.URL+"/sign-in?user="+user+"&lang="+language))
	b.follow("#schools a")
}

func TestBrowser_FixesStuckWrites(t *testing.T) {
	for _, test := range []struct {
		locale locale
		width  int64
	}{{english, 1280}, {arabic, 360}} {
		t.Run(test.locale.Code, func(t *testing.T) {
			b, l := startBrowser(t), test.locale
			b.createInvalidStudent("sis:invalid")
			b.createUnknownStudent("sis:unknown")
			refs := b.createRejectedStudents("sis:", 500)
			b.do(chromedp.EmulateViewport(test.width, 800))
			b.signIn("huda", l.Code)
			requireEqual(t, "direction", b.evaluate("getComputedStyle(document.body).direction"), l.Direction)

			// Retry the largest cause.
			b.requireText(".cause", "400:enrollment_closed")
			b.follow(`.cause a[href*="action=retry"]`)
			b.requireText("#count", l.Plural("bulk.count", 500))
			b.requireText("form .notice", l.Text("action.retry.risk"))
			b.follow("#submit")
			b.requireText("h1", l.Plural("bulk.done", 500))
			for _, ref := range refs {
				b.waitForState(ref, client.Delivered)
			}
			b.requireDecision(refs[499], "retried", "huda")
			requireEqual(t, "student count", len(b.simulator.Students()), 501)

			// Correct the rejected write, by keyboard.
			b.follow("main a.primary")
			b.requireText(".cause.rejected", l.Text("cause.422"))
			b.follow(".cause.rejected a")
			b.follow("tbody a")
			b.follow(`#fixes a[href*="correct"]`)
			b.requireText(".field-error", "needs a <b>country code</b>")
			b.do(chromedp.Focus(chromedp.CSS(`[name="body/full_name"]`)), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent("+966550000000"))
			b.navigate(200, chromedp.KeyEvent(kb.Enter))
			b.requireText("#timeline", "huda")
			b.waitForState("sis:invalid", client.Delivered)
			b.requireDecision("sis:invalid", "corrected", "huda")
			corrected := b.simulator.Students()[501]
			requireEqual(t, "student", corrected.FullName+corrected.GuardianPhone.MustGet()+corrected.Notes.MustGet(), childName+"+966550000000\nfirst\nsecond")

			// Resolve the unknown write by the record beside it.
			b.follow(".tabs a:nth-child(2)")
			b.follow(".cause.unknown a")
			b.follow("tbody a")
			b.follow(`#fixes a[href*="data"]`)
			b.requireText(".match td:last-child", "يوسف علي")
			b.follow(".match button")
			b.follow("#submit")
			requireEqual(t, "resolved id", b.waitForState("sis:unknown", client.Delivered).ID, b.simulator.Students()[0].ID.String())
			b.requireDecision("sis:unknown", "resolved_applied", "huda")

			b.follow(".tabs a:nth-child(2)")
			b.requireText("#causes", l.Text("school.healthy"))
			requireEqual(t, "applied count", b.simulator.Counts().Applied, 502)
		})
	}
}

func TestBrowser_RestrictsUsers(t *testing.T) {
	b := startBrowser(t)
	rejected := b.createInvalidStudent("sis:1")
	b.signIn("viewer", "en")
	b.follow(".cause a")
	b.follow("tbody a")
	b.requireText("#fixes", english.Text("write.read_only"))
	requireEqual(t, "link count", b.evaluate(`document.querySelectorAll("#fixes a").length`), "0")

	// A form that was opened before the user lost the permission.
	b.signIn("huda", "en")
	b.navigate(200, chromedp.Navigate(b.server.URL+mountPath+formatWriteURL("confirm", rejected, "cancel")))
	b.evaluate(`document.cookie = "user=viewer; path=/"`)
	b.navigate(403, chromedp.Click(chromedp.CSS("#submit")))
	requireEqual(t, "state", b.getReceipt("sis:1").State, client.Rejected)

	b.signIn("admin", "en")
	b.follow(".brand")
	otherURL := b.evaluate(`document.querySelector('#schools a[href*="secret"]').href`)
	b.signIn("huda", "en")
	b.follow(".brand")
	requireEqual(t, "schools", b.evaluate(`[...document.querySelectorAll("#schools a")].map(a => a.textContent)`), ownSchool)
	b.navigate(403, chromedp.Navigate(otherURL))
}

func TestBrowser_RefreshKeepsFocusAndForms(t *testing.T) {
	b := startBrowser(t)
	b.serve(ForManager(b.manager), Config{RefreshInterval: 100 * time.Millisecond})
	b.createInvalidStudent("sis:1")
	b.signIn("huda", "en")

	b.do(chromedp.Click(chromedp.CSS("summary")), chromedp.Focus(chromedp.CSS(".cause a")))
	b.evaluate("window.focused = document.activeElement")
	b.createRejectedStudents("first:", 2)
	b.do(chromedp.WaitReady(chromedp.CSS(".cause + .cause")))
	b.requireText(".stat.rejected", "3")
	requireEqual(t, "focus and disclosure", b.evaluate(`[focused === document.activeElement, document.querySelector("details").open]`), "true,true")

	b.follow(".tabs a:nth-child(3)")
	b.do(chromedp.SendKeys(chromedp.CSS("#code"), "unsent"), chromedp.SendKeys(chromedp.CSS(`[name="ref"]`), "half"))
	b.createRejectedStudents("second:", 1)
	b.do(chromedp.WaitReady(chromedp.CSS("tbody tr:nth-child(4)")))
	requireEqual(t, "inputs", b.evaluate(`[document.querySelector("#code").value, document.activeElement.value]`), "unsent,half")

	requireNoError(t, b.manager.Close())
	b.do(chromedp.WaitVisible(chromedp.CSS("#stale")))
}
