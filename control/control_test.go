package control_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestControl_LinksNoCommandDependencies(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps").Output()
	if err != nil || !strings.Contains(string(out), "/internal/admin\n") {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, forbidden := range []string{"cobra", "progressbar", "pgx", "waqartest", "opentelemetry", "/internal/cli"} {
		if strings.Contains(string(out), forbidden) {
			t.Errorf("package control links %s", forbidden)
		}
	}
}
