package console

import (
	"bytes"
	"cmp"
	"html/template"
	"net/http"
	"net/url"
	"time"
)

// page is the input of a template. A handler sets the first group of fields, and render the rest.
type page[T any] struct {
	template string
	status   int
	Title    string
	// Tab is "school" or "list".
	Tab string
	// RefreshURL is empty for a page that has a form to complete, or children's data.
	RefreshURL string
	Data       T

	Locale                  locale
	UserName, School        string
	HasManySchools          bool
	SchoolURL, ListURL      string
	HomeURL, LanguageURL    string
	Now                     time.Time
	RefreshIntervalInMillis int64
}

// link is a button that leads to another page.
type link struct {
	Label, Help, URL string
	IsPrimary        bool
}

func parseTemplates(location *time.Location) (map[string]*template.Template, error) {
	templates := map[string]*template.Template{}
	for _, l := range []locale{english, arabic} {
		l.location = location
		parsed, err := template.New("").Funcs(template.FuncMap{
			"text": l.Text, "plural": l.Plural, "number": l.Number, "clock": l.Clock, "zone": l.Zone, "time": l.Time, "relative": l.Relative,
		}).ParseFS(files, "templates/*.html")
		if err != nil {
			return nil, err
		}
		templates[l.Code] = parsed
	}
	return templates, nil
}

// render buffers the page, so that a template's error sends nothing.
func render[T any](q *request, p page[T]) error {
	p.Locale, p.UserName, p.School, p.HasManySchools = q.locale, q.user.Name, q.school, q.hasManySchools()
	p.Now, p.RefreshIntervalInMillis = cmp.Or(q.status.At, time.Now()), q.handler.RefreshInterval.Milliseconds()
	p.HomeURL = q.buildURL("")
	if q.target != nil {
		p.SchoolURL, p.ListURL = p.HomeURL, q.buildURL("writes")
	}
	// An empty path refers to the current page, which cannot be requested again after a POST.
	languageURL := &url.URL{RawQuery: q.r.URL.RawQuery}
	if q.r.Method == http.MethodPost {
		languageURL, _ = url.Parse(p.HomeURL)
	}
	query := languageURL.Query()
	query.Set("lang", q.locale.OtherCode)
	languageURL.RawQuery = query.Encode()
	p.LanguageURL = languageURL.String()

	var buffer bytes.Buffer
	if err := q.handler.templates[q.locale.Code].ExecuteTemplate(&buffer, p.template+".html", p); err != nil {
		return err
	}
	q.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	q.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = buffer.WriteTo(q.w) // the browser has disconnected
	return nil
}
