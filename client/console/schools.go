package console

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/waqargo/waqar-go/client"
)

const pageSize = 50

type schoolsView struct {
	Query          string
	AttentionCount int
	Schools        []schoolRow
	Pager          pager
}

type schoolRow struct {
	client.SchoolStatus
	URL          string
	Health       health
	PendingCount int
}

// health is a badge: a message key and a CSS class.
type health struct{ Key, Class string }

type pager struct{ FirstURL, NextURL string }

func classifyHealth(s client.SchoolStatus) health {
	switch {
	case s.Err != nil:
		return health{"health.unavailable", "bad"}
	case !s.Status.PausedAt.IsZero():
		return health{"health.paused", "warn"}
	case s.NeedsPerson():
		return health{"health.attention", "bad"}
	case len(s.Status.Pauses) > 0:
		return health{"health.paused", "warn"}
	case s.Status.Queued+s.Status.Sending > 0:
		return health{"health.sending", "info"}
	}
	return health{"health.idle", "good"}
}

func (q *request) showSchools() error {
	schools, err := q.handler.source.ListSchools(q.ctx)
	if err != nil {
		return err
	}
	view := schoolsView{Query: strings.TrimSpace(q.r.FormValue("q"))}
	schools = slices.DeleteFunc(schools, func(s client.SchoolStatus) bool { return !q.user.Can(s.Label, View) })
	for _, school := range schools {
		if school.NeedsPerson() {
			view.AttentionCount++
		}
	}
	schools = slices.DeleteFunc(schools, func(s client.SchoolStatus) bool {
		return !strings.Contains(strings.ToLower(s.Label), strings.ToLower(view.Query))
	})
	offset, _ := strconv.Atoi(q.r.FormValue("offset")) // an invalid offset gives the first page
	offset = min(max(offset, 0), len(schools))
	end := min(offset+pageSize, len(schools))
	for _, s := range schools[offset:end] {
		view.Schools = append(view.Schools, schoolRow{s, "./?school=" + url.QueryEscape(s.Label), classifyHealth(s), s.Status.Queued + s.Status.Sending})
	}
	if offset > 0 {
		view.Pager.FirstURL = q.buildURL("", "q", view.Query)
	}
	if end < len(schools) {
		view.Pager.NextURL = q.buildURL("", "q", view.Query, "offset", strconv.Itoa(end))
	}
	return render(q, page[schoolsView]{template: "schools", Title: q.locale.Text("schools.title"), Data: view,
		RefreshURL: q.buildURL("", "q", view.Query, "offset", strconv.Itoa(offset))})
}
