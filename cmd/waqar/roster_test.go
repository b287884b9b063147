//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/control"
)

type rosterReport struct {
	Rows, Created, Patched, Unchanged, Failed, Deactivated int
	NeedsConfirmation                                      bool `json:"needs_confirmation"`
	Missing                                                []string
	Problems                                               []struct {
		Row    int
		Column string
	}
	Outbox report
}

func newRosterCSV(studentCount int) string {
	var text strings.Builder
	text.WriteString("ID,Name,Notes\n")
	for i := range studentCount {
		fmt.Fprintf(&text, "%d,Maryam Ahmad,note\n", i+1)
	}
	return text.String()
}

// requireEffect checks that one write which the server applied has every text in its body.
func (env testEnv) requireEffect(texts ...string) {
	env.t.Helper()
	for _, effect := range env.server.Effects() {
		matchCount := 0
		for _, text := range texts {
			matchCount += min(strings.Count(effect.Body, text), 1)
		}
		if matchCount == len(texts) {
			return
		}
	}
	env.t.Fatalf("no effect has %q in %+v", texts, env.server.Effects())
}

func TestRosterSync_ImportsAndPatches(t *testing.T) {
	for _, hasService := range []bool{false, true} {
		t.Run(fmt.Sprint("service=", hasService), func(t *testing.T) {
			env := newTestEnv(t)
			if hasService {
				env.openService(control.Socket())
				env = env.withoutCredentials()
			}
			const header = "رقم الطالب;اسم الطالب;تاريخ الميلاد;الجنس;الحالة;Password\n"
			env.writeFile("a.csv", header+"٠٠٧;مريم أحمد;1435-07-12;أنثى;نشط;SECRET\n8;يوسف علي;2013-02-04;ذكر;نشط;SECRET\n")
			env.runCommand(0, "roster", "sync", "a.csv").requireOutput("2 created", `F ("Password")`).requireNotInOutput("SECRET", "مريم")
			env.requireEffect(`"external_id":"007"`, `"date_of_birth":"2014-05-11"`, `"gender":"female"`, "مريم أحمد")
			requireEqual(t, "unchanged", decodeOne[rosterReport](env.runCommand(0, "roster", "sync", "a.csv", "--json")).Unchanged, 2)
			env.requireApplied(2)

			env.writeFile("a.csv", header+"٠٠٧;مريم أحمد;1435-07-12;أنثى;نشط;\n8;يوسف علي;2013-02-05;ذكر;متخرج;\n")
			env.runCommand(0, "roster", "sync", "a.csv", "--dry-run").requireOutput("sis:8  date_of_birth, status")
			env.requireApplied(2)
			r := decodeOne[rosterReport](env.runCommand(0, "roster", "sync", "a.csv", "--json"))
			requireEqual(t, "patched and delivered", [2]int{r.Patched, r.Outbox.Delivered}, [2]int{1, 3})
			env.requireEffect(`"date_of_birth":"2013-02-05"`, `"status":"graduated"`)
			env.requireApplied(3)
		})
	}
}

func TestRosterSync_DryRunListsWhatIsNotRead(t *testing.T) {
	env := newTestEnv(t).withoutCredentials()
	workbook := excelize.NewFile()
	_, err := workbook.NewSheet("Old")
	requireNoError(t, err)
	for _, sheet := range []string{"Sheet1", "Old"} {
		for i, row := range [][]string{{"ID", "Name", "Bus\u009b2J\u202e\nforged"}, {"1", "Maryam", "4"}, {"Total", "1"}} {
			requireNoError(t, workbook.SetSheetRow(sheet, fmt.Sprint("A", i+1), &row))
		}
	}
	requireNoError(t, workbook.SaveAs(env.path("a.xlsx")))
	env.runCommand(2, "roster", "sync", "a.xlsx", "--dry-run").requireOutput("--sheet")
	env.runCommand(0, "roster", "sync", "a.xlsx", "--dry-run", "--sheet", "Sheet1").
		requireOutput(`full_name  B ("Name")`, `C ("Bus`, "skipped rows", `"Old"`, "create  sis:1").requireNotInOutput("\u009b", "\u202e", "\nforged")
	env.runCommand(0, "roster", "sync", "a.xlsx", "--dry-run", "--sheet", "Sheet1", "--json").
		requireOutput(`"skipped_rows":[3]`, `"other_sheets":["Old"]`).requireNotInOutput("\u009b", "\u202e")
	env.requireFiles("a.xlsx")
}

func TestRosterSync_FlagsResolveAmbiguity(t *testing.T) {
	env := newTestEnv(t)
	args := []string{"roster", "sync", env.writeFile("a.csv", "Code,Name,Birthdate\n1,\xe3\xd1\xed\xe3,4/2/2014\n")}
	for _, flag := range [][]string{{"--encoding", "windows-1256"}, {"--column", "id=Code"}, {"--date-order", "dmy"}} {
		env.runCommand(2, args...).requireOutput(flag[0])
		args = append(args, flag...)
	}
	env.runCommand(2, append(args, "--column", "id=Name")...).requireOutput("once for each field")
	env.runCommand(2, append(args, "--ref-prefix", "")...).requireOutput("must not be empty")
	env.runCommand(2, "roster", "synk", "a.csv")
	env.withoutCredentials().runCommand(2, args...).requireOutput("no URL")
	env.requireFiles("a.csv")
	env.withoutCredentials().runCommand(0, append(args, "--ref-prefix", "noor:", "--enqueue-only")...).requireOutput("noor:1")
	env.requireApplied(0)
	env.runCommand(0, "resume")
	env.requireEffect("مريم", `"date_of_birth":"2014-02-04"`)
}

func TestRosterSync_InvalidCellsStoreNothing(t *testing.T) {
	env := newTestEnv(t)
	env.writeFile("a.csv", "ID,Name,Gender\n1,Maryam,female\n"+strings.Repeat("1,Maryam,\x1b[2J\n", 60))
	p := env.runCommand(2, "roster", "sync", "a.csv", "--json").requireOutput(`row 3, column A ("ID")`, `row 62, column C ("Gender")`).requireNotInOutput("\x1b")
	requireEqual(t, "problems", len(decodeOne[rosterReport](p).Problems), 120)

	// Only the OpenAPI document refuses this one.
	env.writeFile("a.csv", "ID,Name\n1,Maryam\n2,"+strings.Repeat("Maryam ", 300)+"\n")
	document, err := os.ReadFile("../../openapi.yaml")
	requireNoError(t, err)
	env.writeFile("spec.yaml", strings.ReplaceAll(string(document), "full_name: {", "full_name: { maxLength: 100,"))
	env.runCommand(2, "roster", "sync", "a.csv", "--spec", "spec.yaml").requireOutput(`row 3, column B ("Name")`, "nothing was stored")
	env.requireFiles("a.csv", "spec.yaml")
	env.requireApplied(0)
}

func TestRosterSync_UnusualShareNeedsConfirmation(t *testing.T) {
	env := newTestEnv(t)
	env.runCommand(0, "roster", "sync", env.writeFile("a.csv", newRosterCSV(5)))
	env.writeFile("a.csv", newRosterCSV(2))
	env.runCommand(0, "roster", "sync", "a.csv").requireOutput("Not in the file, 3 students: sis:3, sis:4, sis:5")
	env.runCommand(2, "roster", "sync", "a.csv", "--deactivate-missing").requireOutput("3 deactivated", "--yes")
	env.runCommand(0, "roster", "sync", "a.csv", "--deactivate-missing", "--dry-run").requireOutput("needs confirmation")
	env.writeFile("cleared.csv", strings.ReplaceAll(newRosterCSV(5), ",note", ","))
	env.runCommand(2, "roster", "sync", "cleared.csv").requireOutput("5 cleared", "--yes")
	requireEqual(t, "queued", env.getStatus().Queued, 0)
	env.requireApplied(5)
	env.runCommand(0, "roster", "sync", "a.csv", "--deactivate-missing", "--yes")
	env.requireEffect(`"status":"inactive"`)
	env.requireApplied(8)
}

func TestRosterSync_RejectedStudentDoesNotStopOthers(t *testing.T) {
	env := newTestEnv(t)
	env.server.Inject(waqartest.APIError(422, "validation_failed"))
	env.runCommand(4, "roster", "sync", env.writeFile("a.csv", newRosterCSV(1)))
	r := decodeOne[rosterReport](env.runCommand(4, "roster", "sync", env.writeFile("a.csv", newRosterCSV(2)), "--json"))
	requireEqual(t, "failed and created", [2]int{r.Failed, r.Created}, [2]int{1, 1})
	env.requireApplied(1)
}

func TestRosterSync_ErasedStudentIsNotRestored(t *testing.T) {
	env := newTestEnv(t)
	env.runCommand(0, "roster", "sync", env.writeFile("a.csv", newRosterCSV(1)))
	env.runCommand(0, "erase", "sis:1", "--yes")
	env.runCommand(4, "roster", "sync", env.writeFile("a.csv", newRosterCSV(2))).requireOutput("1 created", "1 failed", "erased")
	env.requireApplied(2)
}
